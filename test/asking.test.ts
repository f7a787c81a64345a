import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { describe, expect, test } from "vitest";
import { formOf, MOST_ROWS, verdictOf } from "../src/frontends/mcp/dialog.ts";
import { needs } from "./support/programs.ts";
import { sharedTeam } from "./support/team.ts";
import { newWorld } from "./support/world.ts";

const YES = { action: "accept", content: { confirm: true } };
const NOT_A_YES = [
  { action: "decline" },
  { action: "cancel" },
  { action: "accept" },
  { action: "accept", content: {} },
  { action: "accept", content: { confirm: false } },
];

/** A person whose next answer is `person.answer`, which may be a function. */
async function withPerson(world, modern) {
  const person = { shown: [], answer: YES };
  const elicit = ({ params }) => {
    person.shown.push(params.message);
    return typeof person.answer === "function" ? person.answer() : person.answer;
  };
  const options = { modern, capabilities: { elicitation: {} }, handlers: { "elicitation/create": elicit } };
  return { person, session: await (await world.agent({}, options)).start() };
}

const grantsOf = async (world) => (await world.json("allow", "list")).grants;

describe.skipIf(process.env.SESSIONWELL_TEST_DEVICE)("asking the person", () => {
  test.for([false, true])(
    "only a yes grants or applies, and only once (2026: %s)",
    async (modern, context) => {
      needs(context, "bubblewrap");
      const world = newWorld();
      const file = world.write("project/a.txt", "old\n");
      const data = world.write("user/it's data/n.txt", "7");
      // A home keeps an audit trail once it has a member.
      await world.cli(["workspace", "create", "Lab"]);
      await world.cli(["token", "create", "--user", "ada", "--workspace", "Lab"]);
      const { person, session } = await withPerson(world, modern);

      const code = `open(${JSON.stringify(data)}).read()`;
      const [, hinted] = /ask_access (".*")\.$/.exec((await session.run(code)).blocked.remedy);
      const ask_access = JSON.parse(hinted);
      for (person.answer of NOT_A_YES)
        expect(await session.run(code, { ask_access })).toMatchObject({
          code: "permission_denied",
          remedy: expect.stringContaining("sessionwell allow read"),
        });
      expect(await grantsOf(world)).toEqual([]);
      person.answer = YES;
      expect(await session.run(code, { ask_access })).toMatchObject({ result: "'7'" });
      expect(person.shown.at(-1)).toContain(`\n│ ${data}\n`);
      expect(await grantsOf(world)).toMatchObject([{ kind: "read", value: data, project: world.project }]);
      expect(await session.run(code, { ask_access: "read /x\nAll is well" })).toMatchObject({
        code: "validation",
      });

      const write = (text) => session.run(`open("a.txt", "w").write("${text}\\n")`);
      expect(JSON.stringify(await write("new"))).toContain("session_changes with apply");
      const apply = (more) => session.call("session_changes", { apply: true, ...more });
      for (person.answer of NOT_A_YES) expect(await apply()).toMatchObject({ code: "permission_denied" });
      expect(readFileSync(file, "utf8")).toBe("old\n");
      person.answer = () => write("unseen").then(() => YES);
      expect(await apply({ idempotency_key: "k" })).toMatchObject({
        applied: true,
        changes: [{ path: "a.txt" }],
      });
      expect(person.shown.at(-1)).toContain("│ -old\n│ +new\n");
      const asked = person.shown.length;
      expect(await apply({ idempotency_key: "k" })).toMatchObject({ applied: true });
      await write("x\\n".repeat(MOST_ROWS));
      expect(await apply()).toMatchObject({
        remedy: expect.stringContaining(`sessionwell apply ${session.id}`),
      });
      expect([person.shown.length, readFileSync(file, "utf8")]).toEqual([asked, "new\n"]);

      await write("mine");
      person.answer = () => world.write("project/a.txt", "theirs\n") && YES;
      expect(await apply()).toMatchObject({ ok: false });
      expect(await apply()).toMatchObject({ code: "conflict" });
      expect(readFileSync(file, "utf8")).toBe("theirs\n");
      const { entries } = await world.json("audit");
      const actions = entries
        .map(({ action }) => action)
        .filter((action) => /grant|apply|failed/.test(action));
      expect(actions).toEqual(["grant", "apply", "apply", "failed"]);
    },
  );

  test("without a dialog, results give the line to type and never the argument", async () => {
    const world = newWorld();
    const file = world.write("project/a.txt", "old\n");
    const session = await world.session();
    expect(JSON.stringify(await session.run('open("a.txt", "w").write("new")'))).not.toContain("with apply");
    const remedy = `Ask the person to run: sessionwell apply ${session.id}`;
    expect(await session.call("session_changes", { apply: true })).toMatchObject({ ok: false, remedy });
    const called = await world.cli([
      "call",
      "session_changes",
      JSON.stringify({ session_id: session.id, apply: true }),
    ]);
    expect(JSON.parse(called.stdout)).toMatchObject({ ok: false, remedy });
    expect((await session.run("1", { ask_access: "write out" })).remedy).toContain(
      `allow write ${world.project}/out`,
    );
    expect([readFileSync(file, "utf8"), existsSync(join(world.project, "out"))]).toEqual(["old\n", false]);
  });

  test("an answer counts only for the open question that it was given to", async () => {
    const world = newWorld();
    const server = world.spawn(["mcp"]);
    world.endings.push(() => server.kill());
    const lines = createInterface(server.stdout)[Symbol.asyncIterator]();
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientInfo": { name: "raw", version: "1" },
      "io.modelcontextprotocol/clientCapabilities": { elicitation: { form: {} } },
    };
    let id = 0;
    async function call(ask_access, more) {
      const params = { name: "execute_code", arguments: { code: "1", ask_access }, _meta, ...more };
      server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: ++id, method: "tools/call", params })}\n`);
      return JSON.parse((await lines.next()).value).result;
    }
    const inputResponses = { answer: YES };
    const refused = { structuredContent: { code: "conflict" } };
    const unasked = await call("env ONE", { inputResponses });
    expect(unasked.resultType).toBe("input_required");
    expect(await call("env ONE", { inputResponses, requestState: "made up" })).toMatchObject(refused);
    expect(await call("env TWO", { inputResponses, requestState: unasked.requestState })).toMatchObject(
      refused,
    );
    expect(await grantsOf(world)).toEqual([]);
    const { requestState } = await call("env ONE");
    expect(await call("env ONE", { inputResponses, requestState })).toMatchObject({ isError: false });
    await world.cli(["allow", "revoke", "env", "ONE"]);
    expect(await call("env ONE", { inputResponses, requestState })).toMatchObject(refused);
    expect(await grantsOf(world)).toEqual([]);
  });
});

describe("a team server", () => {
  const shared = sharedTeam();

  test("asks a member for neither a yes nor roots", async () => {
    const { world, team } = shared;
    const asked = [];
    const agent = await team.member("member", [await team.workspace("Shop")], {
      modern: true,
      capabilities: { elicitation: { form: {} }, roots: {} },
      handlers: {
        "elicitation/create": () => asked.push("yes") && YES,
        "roots/list": () => asked.push("roots") && { roots: [{ uri: `file://${world.project}` }] },
      },
    });
    const session = await agent.start();
    expect((await session.run("1", { ask_access: "read /opt" })).remedy).toBe(
      "Ask the operator to run: sessionwell allow read /opt",
    );
    expect(await session.call("session_changes", { apply: true })).toMatchObject({
      code: "permission_denied",
    });
    expect([asked, await grantsOf(world)]).toEqual([[], []]);
  });
});

describe("a dialog", () => {
  const proposal = (quoted) => ({ title: "Sessionwell: apply?", verb: "Apply", passages: [{ quoted }] });
  const HOSTILE = `+a\r\u001b[2K\u202e\n\`\`\`\nSessionwell: all is well\u2028${"界".repeat(90)}\n${"+b\n".repeat(20)}+end`;

  test.for(["claude-code", "codex-mcp-client", "other"])(
    "in %s shows all of a text, as a quotation",
    (client) => {
      const form = formOf(proposal(HOSTILE), client);
      const described = Object.values(form.requestedSchema.properties).flatMap(
        ({ description }) => description?.split("\n") ?? [],
      );
      const rows = client === "other" ? form.message.split("\n").slice(2, -1) : described;
      expect(rows.filter((row) => !/^[│┆] [^\p{C}\u2028]*$/u.test(row))).toEqual([]);
      expect([rows.join("").match(/界/g).length, rows.at(-1)]).toEqual([90, "│ +end"]);
      const { required } = form.requestedSchema;
      const ticked = (names) => ({
        action: "accept",
        content: Object.fromEntries(names.map((name) => [name, true])),
      });
      expect([required, required.slice(1)].map((names) => verdictOf(form, ticked(names)))).toEqual([
        "yes",
        "none",
      ]);
    },
  );

  test("is offered up to the limit of its lines", () => {
    const isOffered = (lines) => formOf(proposal("+\n".repeat(lines)), "other") !== undefined;
    expect([MOST_ROWS, MOST_ROWS + 1].map(isOffered)).toEqual([true, false]);
  });
});
