// Every way in, with another workspace's ids: each must answer exactly as it does to an id that does not exist.
import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { newToken } from "../src/core/ids.ts";
import { publish, TOOLS } from "../src/dispatch/catalogue.ts";
import { WatchStore } from "../src/features/watch/index/watch-store.ts";
import { PAGE_TOOLS } from "../src/frontends/http/page-tools.ts";
import { auditEntries } from "../src/team/access/audit-list.ts";
import { Tokens } from "../src/team/access/tokens.ts";
import { beforeAllWithCode, sharedTeam } from "./support/team.ts";

const SECRET = "xyzzy";

/** Ids of what a call acts on. */
const SUBJECTS = [
  "session_id",
  "run_id",
  "before_run",
  "snapshot_id",
  "handoff_id",
  "claude_code_session_id",
  "chat_id",
];
/** These are a person's, whichever token they use. */
const PERSONAL = ["conversation_id", "ai_session_id", "action_id", "workflow_id", "idempotency_key"];
const IDS = [...SUBJECTS, ...PERSONAL, "workspace_id", "cursor"];
const BESIDE_THE_POINT = ["conversation_id", "workspace_id", "idempotency_key", "cursor"];

/** Every other argument that takes text, with a value for where it is required. */
const TEXTS = {
  apply_id: "apply_0000000000000000",
  code: "1",
  content: "changed",
  handoff_prompt: "Carry on.",
  language: "python3",
  package: "six",
  path: "notes.txt",
  paths: [],
  variable: "frame",
  since: "2020-01-01T00:00:00Z",
  ...Object.fromEntries(
    "add ask_access awaiting_user label name packages project query retire retire_rules rules stdin summary_title title until version"
      .split(" ")
      .map((name) => [name, undefined]),
  ),
};

const shared = sharedTeam({ SESSIONWELL_PERSON_CALLS_PER_MINUTE: "100000" }, { withProject: true });
const scene = {};

async function furnish(token, word) {
  const agent = await shared.team.agent(token);
  const session = await agent.start({ name: word, idempotency_key: `key-${word}` });
  const { conversation_id, workspace_id } = session.started;
  const { run_id } = await session.run(
    `${word} = open("notes.txt", "w").write("${word}"); open("z", "w"); "${word}"`,
  );
  const { snapshot_id } = await session.call("session_snapshot", { label: word });
  const status = () => agent.call("get_ai_session_status", { conversation_id });
  const { handoff_id } = await agent.call("session_handoff", {
    ai_session_id: conversation_id,
    action_id: (await status()).action_id,
    task_count: 1,
    handoff_prompt: word,
    summary_title: word,
    rules: [word],
  });
  const { action_id, workflow_id } = await status();
  const claude_code_session_id = randomUUID();
  const { personId } = await new Tokens(shared.team.db).callerOf(token);
  await new WatchStore(shared.team.db).add(
    { person_id: personId, workspace_id },
    claude_code_session_id,
    "stopped",
  );
  await agent.call("well_update_claude_code_session", { claude_code_session_id, title: word });
  const ids = {
    before_run: run_id,
    chat_id: claude_code_session_id,
    ...{ session_id: session.id, run_id, snapshot_id, handoff_id, claude_code_session_id, workspace_id },
    ...{
      conversation_id,
      ai_session_id: conversation_id,
      action_id,
      workflow_id,
      idempotency_key: `key-${word}`,
    },
  };
  expect(Object.values(ids)).not.toContain(undefined);
  return { token, agent, session, ids };
}

/** Of the same form, and naming nothing. */
function unknownLike(id) {
  if (/^[0-9a-f-]{36}$/.test(id)) return randomUUID();
  return id.startsWith("key-") ? `key-${newToken()}` : id.replaceAll(/[0-9a-z]{16}/g, newToken);
}

async function cursorsOf({ agent, session }) {
  const { snapshot_id } = await session.call("session_snapshot");
  await agent.call("session_snapshot", { action: "restore", snapshot_id });
  await agent.call("well_update_claude_code_session", {
    claude_code_session_id: "https://claude.ai/code/session_01AAAAAAAAAAAAAAAAAAAAAA",
    watch_state: "watching",
  });
  const pages = await Promise.all([
    agent.call("session_list", { page_size: 1 }),
    agent.call("session_snapshot", { action: "list", page_size: 1 }),
    agent.call("well_list_claude_code_sessions", { page_size: 1 }),
    session.call("session_files", { page_size: 1 }),
  ]);
  return pages.map(({ next_cursor }) => {
    const key = Buffer.from(next_cursor, "base64url").toString();
    return [next_cursor, Buffer.from(key.replace(/(?<=_)\w{16,}$/, newToken)).toString("base64url")];
  });
}

async function ownersView() {
  const { agent, ids } = scene.owner;
  const { conversation_id, session_id, handoff_id } = ids;
  const view = [];
  for (const [tool, input] of [
    ["session_list"],
    ["session_snapshot", { action: "list" }],
    ["session_read_file", { session_id, path: "notes.txt" }],
    ["session_files", { session_id }],
    ["session_changes", { session_id }],
    ["get_ai_session_status"],
    ["session_resume", { handoff_id, preview: true }],
    ["session_resume", { preview: true }],
    ["well_list_claude_code_sessions"],
  ])
    view.push(await agent.call(tool, { ...input, conversation_id }));
  const { runs, variables } = await agent.call("session_inspect", { session_id });
  const trail = await auditEntries(shared.team.db, { workspace: ids.workspace_id }, 1000);
  return withoutMeasures(JSON.stringify({ view, runs, variables, trail }, null, 1));
}

function withoutMeasures(text) {
  return text.replaceAll(
    /\d{4}-\d\d-\d\dT[\d:.]+Z|just now|\d+ \w+ ago|(?<="\w+_(ms|mb)": ?)[\d.]+/g,
    "FIGURE",
  );
}

/** The plain call, and one for each value of each choice and flag, and for each choice with each flag. */
function variantsOf({ properties }) {
  const settings = (valuesOf) =>
    Object.entries(properties).flatMap(([name, schema]) =>
      valuesOf(schema).map((value) => ({ [name]: value })),
    );
  const choices = settings((schema) => schema.enum ?? []);
  const flags = settings(({ type }) => (type === "boolean" ? [true] : []));
  return [{}, ...choices].flatMap((choice) => [{}, ...flags].map((flag) => ({ ...choice, ...flag })));
}

/** Each is the arguments, the name of the one that is probed, the owner's value for it, and an unknown one. */
function* probesOf(tool, own, skipped) {
  const schema = publish(tool).inputSchema;
  const { properties, required = [] } = schema;
  const ids = IDS.filter((name) => name in properties);
  const fill = (names, idFor) =>
    Object.fromEntries(names.map((name) => [name, IDS.includes(name) ? idFor(name) : (TEXTS[name] ?? 1)]));
  for (const name of ids.filter((id) => !skipped.includes(id))) {
    const values =
      name === "cursor" ? scene.cursors : [[scene.owner.ids[name], unknownLike(scene.owner.ids[name])]];
    const inputs = [];
    if (BESIDE_THE_POINT.includes(name)) {
      // With the caller's own subject, the first call would change what the second finds.
      // A list refuses before_run, and a refused call would leave the caller's key free for the next input.
      const subjects = tool.effect.readOnly
        ? []
        : ids.filter((id) => SUBJECTS.includes(id) && id !== "before_run");
      const idFor = (id) => (tool.effect.readOnly ? own[id] : scene.unknown[id]);
      inputs.push({
        ...fill([...required, ...subjects], idFor),
        ...(properties.action && { action: "list" }),
      });
      if (properties.action) inputs.push({ action: "list" });
    } else {
      const others = ids.filter(
        (id) => id !== name && !BESIDE_THE_POINT.includes(id) && !required.includes(id),
      );
      for (const names of others.length > 0 ? [required, [...required, ...others]] : [required])
        inputs.push(
          ...variantsOf(schema).map((variant) => ({ ...fill(names, (id) => own[id]), ...variant })),
        );
    }
    for (const input of inputs) for (const [theirs, unknown] of values) yield [input, name, theirs, unknown];
  }
}

/** Ids that a call makes differ from call to call. The caller's and the owner's must not. */
function comparable(answer, passed) {
  const known = JSON.stringify([scene.owner.ids, scene.stranger.ids]);
  const { newly_connected: _, ...rest } = answer;
  return withoutMeasures(JSON.stringify(rest, null, 1))
    .replaceAll(passed, "PASSED")
    .replaceAll(/fork-[0-9a-z]{4}"/g, 'fork-NEW"')
    .replaceAll(/\b[a-z]+_[0-9a-z]{16,32}\b/g, (id) => (known.includes(id) ? id : "NEW"));
}

async function expectAlike(ask, theirs, unknown, what) {
  const answer = comparable(await ask(theirs), theirs);
  expect(answer, what).toBe(comparable(await ask(unknown), unknown));
  expectDiscreet(answer, what);
}

function expectDiscreet(answer, what) {
  const hidden = [SECRET, ...[...SUBJECTS, "workspace_id"].map((name) => scene.owner.ids[name])];
  expect(
    hidden.filter((text) => answer.includes(text)),
    what,
  ).toEqual([]);
  expect(answer, what).not.toMatch(/"code": ?"(internal|resource_exhausted)"/);
}

async function walk(tool, ask, skipped) {
  if (tool.effect.readOnly) {
    const { required = [] } = publish(tool).inputSchema;
    const input = Object.fromEntries(required.map((name) => [name, scene.stranger.ids[name] ?? TEXTS[name]]));
    expectDiscreet(JSON.stringify(await ask(input)), "with none of the owner's ids");
  }
  for (const [input, name, theirs, unknown] of probesOf(tool, scene.stranger.ids, skipped))
    await expectAlike(
      (id) => ask({ ...input, [name]: id }),
      theirs,
      unknown,
      `${name} in ${JSON.stringify(input)}`,
    );
}

beforeAllWithCode(async () => {
  const { team } = shared;
  const [theirs, ours] = [await team.workspace(`Lab ${SECRET}`), await team.workspace("Shop")];
  [scene.owner, scene.stranger] = await Promise.all([
    furnish(await team.token("ada", [theirs]), SECRET),
    furnish(await team.token("eve", [ours]), "plain"),
  ]);
  const token = await team.token("ada", [ours]);
  scene.ownerElsewhere = { token, agent: await team.agent(token, { modern: true }) };
  scene.cursors = await cursorsOf(scene.owner);
  scene.unknown = Object.fromEntries(
    Object.entries(scene.owner.ids).map(([name, id]) => [name, unknownLike(id)]),
  );
  scene.before = await ownersView();
});

const everyTool = [...new Set([...TOOLS, ...[...PAGE_TOOLS.values()].map(({ tool }) => tool)])];

test.for(everyTool)("the walk knows every argument of $name that could hold an id", (tool) => {
  const takesText = ({ type, enum: choices }) => !choices && !["boolean", "integer", "number"].includes(type);
  const texts = Object.entries(publish(tool).inputSchema.properties).filter(([, schema]) =>
    takesText(schema),
  );
  expect(texts.map(([name]) => name).filter((name) => !IDS.includes(name) && !(name in TEXTS))).toEqual([]);
});

describe.for([
  ["another person", "stranger", []],
  ["the same person with a token for another workspace", "ownerElsewhere", PERSONAL],
])("%s", ([, who, skipped]) => {
  test.for(TOOLS)("calls $name", (tool) =>
    walk(tool, (input) => scene[who].agent.call(tool.name, input), skipped),
  );

  test.for([...PAGE_TOOLS])("uses the page's route %s", async ([route, { tool }]) => {
    const ask = async (input) => {
      const response = await fetch(new URL(`/api/tools/${route}`, shared.team.url), {
        method: "POST",
        headers: { authorization: `Bearer ${scene[who].token}`, "content-type": "application/json" },
        body: JSON.stringify(input),
      });
      expect([200, 422]).toContain(response.status);
      return { status: response.status, ...(await response.json()) };
    };
    await walk(tool, ask, skipped);
    // An apply belongs to no workspace, so a team server refuses every one.
    if ("apply_id" in tool.input && !("session_id" in tool.input))
      expect(await ask({ apply_id: TEXTS.apply_id })).toMatchObject({ code: "permission_denied" });
  });

  test("reads and lists resources", async () => {
    const { client } = scene[who].agent;
    const settled = (answer) => answer.catch(({ code, message, data }) => ({ code, message, data }));
    const { resourceTemplates } = await client.listResourceTemplates();
    expect(resourceTemplates).not.toEqual([]);
    for (const { uriTemplate } of resourceTemplates) {
      const names = uriTemplate.match(/\w+(?=})/g);
      expect(names.filter((name) => !IDS.includes(name) && !TEXTS[name])).toEqual([]);
      for (const name of names.filter((one) => IDS.includes(one))) {
        const uriOf = (id) =>
          uriTemplate.replaceAll(/{\+?(\w+)}/g, (_, part) =>
            part === name ? id : (TEXTS[part] ?? scene.owner.ids[part]),
          );
        const theirs = scene.owner.ids[name];
        expect(await scene.owner.agent.client.readResource({ uri: uriOf(theirs) })).toHaveProperty(
          "contents",
        );
        await expectAlike(
          (id) => settled(client.readResource({ uri: uriOf(id) })),
          theirs,
          unknownLike(theirs),
          uriTemplate,
        );
      }
    }
    for (const [theirs, unknown] of scene.cursors)
      await expectAlike(
        (cursor) => settled(client.listResources({ cursor })),
        theirs,
        unknown,
        "resources/list",
      );
  });
});

test("nothing has changed for the owner", async () => {
  expect(scene.before).toContain(SECRET);
  expect(scene.before).not.toContain('"error"');
  expect(await ownersView()).toBe(scene.before);
});
