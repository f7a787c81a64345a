import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { Readable } from "node:stream";
import fc from "fast-check";
import { Hono } from "hono";
import { afterAll, describe, expect, test } from "vitest";
import * as z from "zod";
import { openApp } from "../../src/app.ts";
import { getClaudeCodeSession, listClaudeCodeSessions, tokenUse } from "../../src/features/watch/tools.ts";
import { BodyReader } from "../../src/frontends/http/bodies.ts";
import { laptopSyncRoutes } from "../../src/frontends/http/laptop-sync-routes.ts";
import { refusalResponse } from "../../src/frontends/http/refusals.ts";
import { Drain } from "../../src/frontends/http/requests.ts";
import { loadSettings } from "../../src/settings.ts";
import { Directory } from "../../src/team/access/directory.ts";
import { bent, DEEP, jsonOf, runs, soup } from "../support/fuzz.ts";
import { steadyPostgres } from "../support/stores.ts";
import { World } from "../support/world.ts";

const LAPTOP = { format: 1, laptop_id: "a".repeat(16) };
const HELLO = { ...LAPTOP, name: "laptop", sends_text: true, listens: false };
const NOW = new Date().toISOString();
/** In every field that is text, and in no figure. */
const SAID = "pelicans";

const ids = fc.constantFrom("one", "two", "__proto__", "-x y", "\0", "session_01Cloud", "é".repeat(255));
const keys = fc.constantFrom("0".repeat(24), "f".repeat(24));
const times = fc.constantFrom(NOW, NOW, "", "::", "0", "+275760-09-14T00:00:00.000Z", "2026-19-39T00:00:00Z");
const counts = fc.constantFrom(0, 1, 200_001, 2 ** 40);
const names = soup(["\0", "\ud800", "\\u0000", "'", '"', "%", "\n", "日本", "__proto__", " 1", "ok"], 3);
const texts = names.map((name) => `${name} ${SAID}`);
const few = (arbitrary) => fc.array(arbitrary, { maxLength: 2 });
const bySession = (value) => few(fc.tuple(ids, value));

const summaries = fc.record(
  {
    ...{ branches: few(names), titles: fc.record({ custom: names, firstPrompt: texts }) },
    pending: fc.dictionary(names, fc.record({ name: names, detail: texts, isSubagents: fc.boolean() }), {
      maxKeys: 2,
    }),
    ...{ todos: few(fc.record({ text: texts, status: names })), isMain: fc.constant(true), cwd: names },
    ...{ forkedFrom: ids, bridgeId: ids, startedAt: times, lastAt: times, lastReply: texts, error: texts },
    ...{ contextTokens: counts, tail: fc.constantFrom("working", "failed") },
  },
  { requiredKeys: ["branches", "titles", "pending", "todos", "isMain"] },
);
const transcripts = fc.record({
  ...{ key: keys, session_id: ids, mark: fc.constant("0"), is_fresh: fc.boolean(), is_present: fc.boolean() },
  ...{
    changed_ms: fc.constantFrom(0, Date.now() + 0.5, 2 ** 50),
    precedence: counts,
    first_response: counts,
  },
  summary: summaries,
  items: few(
    fc.tuple(
      fc.constantFrom("prompt", "reply", "file", "command", "subagent"),
      names,
      times,
      texts,
      fc.option(names),
    ),
  ),
  responses: few(fc.tuple(fc.nat(3), counts, counts, counts, counts, fc.constantFrom(null, -1, 2 ** 31 - 1))),
  outcomes: few(fc.tuple(names, names)),
});
const lives = fc.record({
  running: bySession(
    fc.record({
      pid: counts,
      status: fc.constantFrom("waiting", "busy"),
      waitingFor: texts,
      updatedAt: times,
    }),
  ),
  ...{ dead: few(ids), stopped: few(ids), hasLiveFiles: fc.boolean(), autoCompactWindow: counts },
  waits: bySession(fc.record({ at: times, kind: texts, tool: names, detail: texts })),
  windows: bySession(fc.record({ tokens: counts })),
  ends: bySession(times),
});
const batches = fc.record({
  transcripts: few(transcripts),
  gone: few(keys),
  withdrawn: few(ids),
  live: lives,
});

function bodyOf(text, mostBytes) {
  const incoming = Object.assign(Readable.from([Buffer.from(text)]), { headers: {} });
  const outgoing = Object.assign(new EventEmitter(), { socket: {} });
  return new BodyReader().json({ incoming, outgoing }, "person", mostBytes);
}

const postgres = steadyPostgres();

describe.each(["sqlite", "postgres"])("on %s", (kind) => {
  const world = new World({ SESSIONWELL_DATABASE_URL: "" });
  let app: object | undefined;
  afterAll(async () => {
    await app?.db.destroy();
    await world.dispose();
  });

  /** Someone new, who posts to the real routes and calls the real tools. */
  async function newPerson(context) {
    if (!app && kind === "postgres") world.env.SESSIONWELL_DATABASE_URL = await postgres(context);
    app ??= await openApp(loadSettings({}, world.env, world.project, { team: true }));
    const [directory, name] = [new Directory(app.db), randomUUID()];
    await directory.addMember((await directory.createWorkspace(name)).workspace_id, name);
    const caller = await directory.callerNamed(name);
    const routes = new Hono().onError(refusalResponse).use((request, next) => {
      request.set("caller", caller);
      request.set("json", async (mostBytes) => bodyOf(await request.req.text(), mostBytes));
      return next();
    });
    routes.route("/", laptopSyncRoutes(app, new Drain()));
    const rowsOf = (table) =>
      app.db.selectFrom(table).selectAll().where("workspace_id", "=", caller.workspaces[0].id).execute();
    return {
      post: async (path, body) => (await routes.request(path, { method: "POST", body: jsonOf(body) })).json(),
      stored: async () =>
        JSON.stringify(
          await Promise.all(["laptops", "watched_sessions", "transcripts", "watched_items"].map(rowsOf)),
        ),
      async read(tool, input = {}) {
        const request = { tool, arguments: input, caller, via: "page", opensConversation: false };
        const { result, refused } = await app.dispatcher.dispatch(request);
        expect(
          refused ? result : z.object(tool.output).safeParse(result).error?.issues[0],
          tool.name,
        ).toBeUndefined();
        return result;
      },
    };
  }

  async function expectReadable({ read }) {
    const { sessions } = await read(listClaudeCodeSessions, { page_size: 200 });
    for (const { claude_code_session_id } of sessions)
      await read(getClaudeCodeSession, { claude_code_session_id });
    await read(listClaudeCodeSessions, { query: SAID, since: "2020-01-01" });
    await read(tokenUse, { since: new Date(Date.now() - 60_000).toISOString() });
  }

  test("a hello, an answer or a goodbye is taken, or refused as the sender's mistake", async (context) => {
    const person = await newPerson(context);
    const paths = fc.constantFrom("/hello", "/hello", "/answer", "/goodbye");
    const bodies = names.map((name) => ({
      ...HELLO,
      name,
      workspace_id: undefined,
      id: name,
      answer: { name },
    }));
    const property = fc.asyncProperty(paths, bent(bodies), async (path, body) => {
      const { code = "taken", error } = await person.post(path, body);
      expect(["taken", "validation", "not_found", "conflict"], error).toContain(code);
    });
    await fc.assert(property, runs(40));
  });

  test("a batch is refused and changes nothing, or is taken and can be read, with text only where that is on", async (context) => {
    const sent = fc.array(fc.oneof(batches, bent(batches)), { minLength: 1, maxLength: 2 });
    const property = fc.asyncProperty(fc.boolean(), sent, async (sends_text, sent) => {
      const person = await newPerson(context);
      for (const batch of sent) {
        const { revision } = await person.post("/hello", { ...HELLO, sends_text });
        const before = await person.stored();
        const { ok, code, error } = await person.post("/batch", { ...LAPTOP, revision, ...batch });
        if (!ok) expect([code, await person.stored()], error).toEqual(["validation", before]);
      }
      await expectReadable(person);
      if (sends_text) await person.post("/hello", { ...HELLO, sends_text: false });
      expect(await person.stored()).not.toContain(SAID);
    });
    await fc.assert(property, runs(20));
  });

  test("an answer that is nested without end is refused", async (context) => {
    const { post } = await newPerson(context);
    expect(await post("/answer", { ...LAPTOP, id: "id", answer: DEEP })).toMatchObject({
      code: "validation",
    });
  });

  /** As one more segment of the session "one". */
  async function report({ post }, fields) {
    const { revision } = await post("/hello", HELLO);
    const [sample] = fc.sample(transcripts, { seed: 1, numRuns: 1 });
    const usual = { session_id: "one", changed_ms: Date.now(), is_fresh: false, items: [], responses: [] };
    const batch = {
      ...LAPTOP,
      revision,
      transcripts: [{ ...sample, ...usual, ...fields }],
      gone: [],
      withdrawn: [],
    };
    expect(await post("/batch", batch)).toMatchObject({ ok: true });
  }

  test("counts that add up to more than JavaScript can hold stop there", async (context) => {
    const person = await newPerson(context);
    const responsesFrom = (first) =>
      Array.from({ length: 4100 }, (_, at) => [first + at, 2 ** 40, 1, 0, 0, null]);
    for (const first of [0, 4100]) await report(person, { responses: responsesFrom(first) });
    const tokens = { input: Number.MAX_SAFE_INTEGER, output: 8200 };
    expect(await person.read(listClaudeCodeSessions)).toMatchObject({
      sessions: [{ tokens }],
      totals: { tokens },
    });
  });

  test("a command's outcome that this release does not know is unknown", async (context) => {
    const person = await newPerson(context);
    const items = ["paused", "failed x", "failed 2"].map((outcome) => [
      "command",
      outcome,
      NOW,
      "make",
      outcome,
    ]);
    await report(person, { items });
    const { commands } = await person.read(getClaudeCodeSession, { claude_code_session_id: "one" });
    expect(commands.map(({ outcome, exit_code }) => `${outcome} ${exit_code}`).sort()).toEqual([
      "failed 2",
      "failed null",
      "unknown null",
    ]);
  });
});
