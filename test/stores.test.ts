import { randomBytes } from "node:crypto";
import { sql } from "kysely";
import { expect } from "vitest";
import { deferred } from "../src/core/timing.ts";
import { Conversations } from "../src/features/conversations/conversations.ts";
import { IdempotencyKeys } from "../src/features/conversations/idempotency.ts";
import { NewConnections } from "../src/features/conversations/new-connections.ts";
import { ProgressStore } from "../src/features/handoffs/progress-store.ts";
import { HandoffStore } from "../src/features/handoffs/store.ts";
import { SessionStore } from "../src/features/sessions/store.ts";
import { SnapshotStore } from "../src/features/snapshots/store.ts";
import {
  oldConversations,
  removeConversations,
  removeHandoffs,
  sortHandoffs,
} from "../src/features/storage/old-records.ts";
import { commit } from "../src/features/watch/index/commit.ts";
import { changingIndex } from "../src/features/watch/index/filing.ts";
import { IndexStore } from "../src/features/watch/index/index-store.ts";
import { bestHits, literalHits } from "../src/features/watch/index/search-index.ts";
import { originalOf, recount } from "../src/features/watch/index/token-counts.ts";
import { useSince } from "../src/features/watch/index/token-use.ts";
import { WatchStore } from "../src/features/watch/index/watch-store.ts";
import { termsOf } from "../src/features/watch/transcripts/query.ts";
import { migrate } from "../src/infra/db/migrate.ts";
import { MIGRATIONS } from "../src/infra/db/migrations.ts";
import { ageKey } from "../src/infra/db/paging.ts";
import { durably } from "../src/infra/db/records/checks.ts";
import { SEARCHED_COMMANDS } from "../src/infra/db/search-migration.ts";
import { Clock } from "../src/infra/home/clock.ts";
import { Audit } from "../src/team/access/audit.ts";
import { Directory } from "../src/team/access/directory.ts";
import { Tokens } from "../src/team/access/tokens.ts";
import { Workspaces } from "../src/team/access/workspaces.ts";
import { LaptopStore } from "../src/team/laptop-sync/server/laptop-store.ts";
import { Questions } from "../src/team/laptop-sync/server/questions.ts";
import { SyncReceiver } from "../src/team/laptop-sync/server/receiver.ts";
import { AccountStore } from "../src/team/limits/store.ts";
import { scratchFolder } from "./support/folders.ts";
import { finding, onBothDatabases } from "./support/stores.ts";

const THEN = "2026-01-01T00:00:00.000Z";
const NEVER = "9999";
const distinct = (values) => [...new Set(values.map((value) => JSON.stringify(value)))].length;

onBothDatabases((check, kind) => {
  check(
    "servers that start together migrate once, and a failed migration leaves no trace",
    async ({ db, race, locals }) => {
      expect(distinct(locals)).toBe(1);
      const next = ["create table notes (body text)", "insert into notes values ('kept')"];
      await expect(migrate(db, [...MIGRATIONS, [...next, "nonsense"]])).rejects.toThrow(/nonsense/);
      await race(4, (server) => migrate(server, [...MIGRATIONS, next]));
      expect((await sql`select * from notes`.execute(db)).rows).toEqual([{ body: "kept" }]);
      await expect(migrate(db)).rejects.toThrow(/format version/);
    },
  );

  check(
    "sessions and snapshots page by their bytes, and keep large numbers",
    async ({ db, race, owner, spaces }) => {
      const [sessions, snapshots] = [new SessionStore(db), new SnapshotStore(db)];
      const common = { ...owner, privileges: "{}", created_at: THEN };
      for (const id of ["a", "B", "_", "b"]) {
        const session = {
          session_id: id,
          name: "half \ud83d, nul \0, more",
          language: "bash",
          throw_away: 0,
          last_used_at: THEN,
        };
        await race(2, (server) => new SessionStore(server).add({ ...common, ...session }));
        await snapshots.add({
          ...common,
          snapshot_id: id,
          session_id: "a",
          files: 1,
          bytes: 2 ** 40,
          variable_count: 0,
        });
      }
      const after = ageKey(THEN, "b");
      expect((await sessions.list(spaces, after, 9)).map((row) => row.session_id)).toEqual(["a", "_", "B"]);
      expect((await snapshots.list(spaces, "a", after, 2)).map((row) => row.snapshot_id)).toEqual(["a", "_"]);
      expect(await snapshots.bytesIn(spaces)).toBe(2 ** 42);
      await sessions.handOver(["a"], "chat", owner.person_id);
      expect(await sessions.heldBy("chat")).toMatchObject([
        { session_id: "a", name: "half \ufffd, nul \ufffd, more", throw_away: 0 },
      ]);
      expect([await sessions.find("a\0", spaces), await sessions.find("a", ["other"])]).toEqual([
        undefined,
        undefined,
      ]);
      const removals = await race(4, (server) => new SessionStore(server).removeIfUnusedSince("b", NEVER));
      expect(removals.filter(Boolean)).toHaveLength(1);
      const held = new AccountStore(db);
      expect([await held.personOf("a"), (await held.sessionsOf(owner.person_id))[0].session_id]).toEqual([
        owner.person_id,
        "a",
      ]);
      await snapshots.remove("a");
      expect((await snapshots.ids()).sort()).toEqual(["B", "_", "b"]);
    },
  );

  check("a key takes effect once, also when its first use was refused", async ({ db, race, call }) => {
    const request = { tool: "t", key: "k\0", input: { a: 1 }, mayJoin: false, changed: () => [] };
    const clock = new Clock(scratchFolder());
    const keys = new IdempotencyKeys(db, clock);
    await expect(keys.once(call(), request, () => Promise.reject(new Error("no")))).rejects.toThrow("no");
    for (const key of [request.key, `${request.key}more`]) {
      let effects = 0;
      // The effect is held until every other caller has found the key taken, and asked how long it may wait.
      const waiting = new Set();
      async function perform() {
        const effect = ++effects;
        await expect.poll(() => waiting.size + effects, { interval: 5 }).toBe(12);
        return { effect, text: "\0\ud83d" };
      }
      const answers = await race(12, (server, at) => {
        const msLeft = () => waiting.add(at) && 10_000;
        return new IdempotencyKeys(server, clock).once({ ...call(), msLeft }, { ...request, key }, perform);
      });
      expect(answers.map(({ result }) => result)).toEqual(Array(12).fill({ effect: 1, text: "\0\ud83d" }));
    }
    await expect(keys.once(call(), { ...request, input: {} })).rejects.toMatchObject({ code: "conflict" });
  });

  check(
    "a chat is one conversation, each run counts, and a newcomer is told once",
    async ({ db, race, caller, call, spaces }) => {
      const ids = await race(6, (server) => new Conversations(server).ofHostChat(caller, "chat"));
      expect(distinct(ids)).toBe(1);
      const [id] = ids;
      await new Conversations(db).choose(id, spaces[0]);
      expect(await new Conversations(db).choiceOf({ id, source: "host" })).toBe(spaces[0]);
      const counts = await race(10, (server, at) =>
        new ProgressStore(server).countRun(call(), id, `run${at}`),
      );
      expect(counts.map((row) => row.task_count).sort((a, b) => a - b)).toEqual([
        1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
      ]);
      expect(distinct(await race(6, (server, at) => new ProgressStore(server).trigger(counts[at])))).toBe(1);
      const checked = {
        conversation_id: id,
        workspace_id: spaces[0],
        command: "make",
        run_id: "r",
        verdict: "OK",
        at: THEN,
      };
      await race(4, (server) => new ProgressStore(server).addCheck(checked));
      expect(await new ProgressStore(db).checks(call(), id)).toEqual([checked]);
      await race(4, (server) => new NewConnections(server).note(spaces, "Zed"));
      expect((await race(6, (server) => new NewConnections(server).take(spaces, "me"))).flat()).toEqual([
        { name: "Zed" },
      ]);
    },
  );

  check(
    "one of many claims a handoff, and tidying takes it with its conversations",
    async ({ db, race, caller, call, owner }) => {
      const store = new HandoffStore(db);
      const chats = await race(6, (server, at) => new Conversations(server).ofHostChat(caller, `chat${at}`));
      const handoff = { format: 1, handoff_id: "h", created_at: THEN, handoff_prompt: "\0 \ud83d" };
      await durably(db, (tx) =>
        store.add(tx, { ...owner, conversation_id: chats[0], action_id: "a" }, handoff),
      );
      const claim = (conversation_id) => async (tx) => {
        if ((await store.find(call(), "handoff_id", "h", tx)).claimedBy) return [];
        await store.addClaim(tx, {
          ...owner,
          handoff_id: "h",
          conversation_id,
          is_fork: 0,
          copies: "{}",
          claimed_at: THEN,
        });
        return [conversation_id];
      };
      const winners = (await race(6, (server, at) => durably(server, claim(chats[at])))).flat();
      expect(winners).toHaveLength(1);
      expect(await store.latestBy(call(), chats[0])).toMatchObject({
        handoff,
        claimedBy: winners[0],
        author: "local",
      });
      const tidy = async (tx) => {
        await removeHandoffs(tx, (await sortHandoffs(tx, call(), NEVER, () => true)).old);
        const old = await oldConversations(tx, call(), NEVER);
        await removeConversations(tx, old);
        return old;
      };
      expect((await race(2, (server) => durably(server, tidy))).flat().sort()).toEqual(chats.sort());
      expect(await store.has("h")).toBe(false);
    },
  );

  check("tokens are made and revoked, and the audit trail cannot be changed", async ({ db, other, race }) => {
    const { workspace_id } = await new Directory(db).createWorkspace("Shop");
    const made = await race(4, (server) => new Tokens(server).create({ user: "ada", workspaces: ["Shop"] }));
    const callers = await race(4, (server, at) => new Tokens(server).callerOf(made[at].token));
    expect([distinct(callers), callers[0].name]).toEqual([1, "ada"]);
    await new Tokens(other).revoke(made[0].token_id);
    expect(await new Tokens(db).callerOf(made[0].token)).toBeUndefined();
    await new Directory(other).removeMembers("Shop", "ada");
    expect(await new Tokens(db).callerOf(made[1].token)).toBeUndefined();
    const deed = {
      workspaceId: workspace_id,
      personId: callers[0].personId,
      via: "mcp",
      action: "run",
      subject: "\0",
    };
    await race(6, (server) => new Audit(server, true).record(deed));
    for (const change of [db.deleteFrom("audit"), db.updateTable("audit").set({ action: "" })])
      await expect(change.execute()).rejects.toThrow(/append-only/);
    expect(await db.selectFrom("audit").selectAll().where("action", "=", "run").execute()).toHaveLength(6);
  });

  check(
    "a laptop's revision is used once, and its question is answered through another server",
    async ({ db, other, race, owner }) => {
      const key = { person_id: owner.person_id, laptop_id: "l" };
      await new LaptopStore(db).put({
        ...owner,
        ...key,
        name: "n",
        sends_text: 0,
        revision: "0",
        seen_at: THEN,
        listens: 1,
      });
      const advanced = await race(4, (server, at) =>
        new LaptopStore(server).advance(key, "0", { revision: `r${at}` }),
      );
      expect(await new LaptopStore(db).of(owner.person_id)).toEqual(advanced.filter(Boolean));
      const asking = new Questions(db).ask(key, { kind: "worktree", folder: "/a" }, 9000);
      const { questions } = await new Questions(other).next(key, 9000, new AbortController().signal);
      await new Questions(other).answer(key, questions[0].id, { worktree: "/w" });
      expect(await asking).toEqual({ worktree: "/w" });
    },
  );

  check(
    "a segment is taken once, and a shared response counts once for each person",
    async ({ db, race, owner, spaces, person }) => {
      const now = Math.floor(Date.now() / 1000);
      const responses = [[2 ** 52, 1, 2 ** 39, 3, 4, now, "home-made"]];
      const longPath = randomBytes(3000).toString("hex");
      const first = finding("one", ["a\0b", ["file", longPath, longPath]], { responses });
      const outcomes = await race(6, (server) => commit(server, owner, [first]));
      expect(outcomes.flat().sort()).toEqual([...Array(5).fill("overtaken"), "taken"]);
      const [index, list, ada] = [new IndexStore(db), new WatchStore(db), await person("ada")];
      await commit(db, owner, [finding("fork", ["x", "y", "z"], { responses, bornMs: 2 })]);
      await commit(db, ada.owner, [first]);
      await race(4, (server, at) => recount(server, (at < 2 ? owner : ada.owner).person_id));
      const tokens = { input: 1, output: 2 ** 39, cache_write: 3, cache_read: 4 };
      const cost = { cost_usd: null, unpriced_models: ["home-made"] };
      expect([await list.totals(owner), await list.totals(ada.owner)]).toEqual([
        { sessions: 2, tokens, ...cost },
        { sessions: 1, tokens, ...cost },
      ]);
      const at = new Date((now - (now % 900)) * 1000).toISOString();
      expect(await useSince(db, owner.person_id, spaces, new Date(1))).toEqual([
        { at, project: "/shop\\u0000", agent: "claude-code", model: "home-made", tokens, ...cost },
      ]);

      const fork = async () => (await list.sessions(owner.person_id, spaces, "fork"))[0];
      const { transcriptId } = await fork();
      expect([await originalOf(db, transcriptId), (await fork()).tokens.output]).toEqual(["one", 0]);
      const [head] = await list.items(await fork(), "prompt", 1, {});
      const rest = await list.items(await fork(), "prompt", 9, { after: `${head.at} ${head.item_id}` });
      expect([head, ...rest].map(({ text }) => text)).toEqual(["x", "y", "z"]);
      await index.markGone(owner, [transcriptId]);
      await index.move(owner, transcriptId, "/one.jsonl");
      expect((await fork()).hasTranscript).toBe(false);

      await list.update(owner.person_id, "one", { watch_state: "stopped" });
      const removals = await race(4, (server) => new WatchStore(server).remove(owner.person_id, "one"));
      await recount(db, owner.person_id);
      expect([removals.filter(Boolean).length, (await fork()).tokens]).toEqual([1, tokens]);
    },
  );

  check(
    "a report that arrives twice is kept once, and its text can be taken back",
    async ({ db, race, caller, owner }) => {
      const hello = { laptop_id: "l", name: "n", sends_text: true, listens: false };
      const [{ revision }] = await race(2, (server) => new SyncReceiver(server).hello(caller, hello));
      const { segment } = finding("one", []);
      const sent = {
        ...{
          key: "k",
          session_id: "one",
          mark: "m",
          is_fresh: true,
          is_present: true,
          changed_ms: 1.5,
          precedence: 1,
        },
        summary: segment.bookmark.summary,
        items: [["prompt", "p", THEN, "walrus", null]],
        responses: [
          [7, 1, 2, 3, 4, null],
          [8, 0, 0, 200_000, 0, 1_780_000_000, "claude-haiku-4-5", 200_000, null],
        ],
        outcomes: [],
      };
      const batch = { laptop_id: "l", revision, transcripts: [sent], gone: [], withdrawn: [] };
      const receipts = await race(4, (server) => new SyncReceiver(server).take(caller, batch));
      expect(receipts.filter((receipt) => receipt.revision)).toHaveLength(1);
      const hits = () => bestHits(db, owner.person_id, termsOf("walrus"));
      expect(await hits()).toMatchObject([{ session_id: "one" }]);
      await new SyncReceiver(db).hello(caller, { ...hello, sends_text: false });
      expect([await hits(), (await new WatchStore(db).totals(owner)).tokens.output]).toEqual([[], 2]);

      // The first response is as release 0.1.0 reports one. Older prices give way to these, and newer ones stay.
      for (const [prices_edition, cost_usd] of [
        [1e9, 5],
        [1, 0.4],
      ]) {
        await db
          .updateTable("transcripts")
          .set({ cost: 5e9, prices_edition })
          .where("person_id", "=", owner.person_id)
          .execute();
        await recount(db, owner.person_id);
        expect(await new WatchStore(db).totals(owner)).toMatchObject({
          cost_usd,
          unpriced_models: ["unknown model"],
        });
      }
    },
  );

  check("a family reaches through a workspace that the caller lacks", async ({ db, caller, spaces }) => {
    const directory = new Directory(db);
    const middle = await directory.createWorkspace("middle", spaces[0]);
    const [low, apart] = [
      await directory.createWorkspace("low", middle.workspace_id),
      await directory.createWorkspace("apart"),
    ];
    const workspaces = [...caller.workspaces, { id: low.workspace_id }, { id: apart.workspace_id }];
    const scope = await new Workspaces(db).resolve(
      { ...caller, workspaces },
      { isFamily: true, remembered: async () => undefined },
    );
    expect(scope.readableWorkspaceIds).toEqual([spaces[0], low.workspace_id]);
  });

  check("search finds and ranks the same", async ({ db, race, owner, person }) => {
    const texts = {
      cafe: ["The Café menu of İstanbul", ["file", "/src/shopping_basket.ts"]],
      scripts: ["修复数据库连接 => ΟΔΟΣ Йод हिन्दी 한국어"],
      long: [`${"the end ".repeat(9000)}the last walrus`],
      asked: ["a walrus here"],
      said: [
        ["reply", "a walrus here"],
        ["subagent", "unsearched"],
      ],
      often: ["walrus walrus walrus"],
      filler: Array(20).fill("nothing to see"),
    };
    const ada = await person("ada");
    const findings = Object.entries(texts).map(([name, items]) => finding(name, items));
    await race(2, (server, at) =>
      commit(server, at ? ada.owner : owner, at ? [finding("hers", ["walrus"])] : findings),
    );
    const found = async (query) =>
      (await bestHits(db, owner.person_id, termsOf(query)))
        .sort((a, b) => b.score - a.score)
        .map((hit) => hit.session_id);
    const expected = {
      cafe: [
        "CAFE",
        '"café men"',
        "istanbul",
        "basket.ts",
        "shopping-bask",
        "menu café",
        "menus",
        "shopping_baskets",
      ],
      scripts: ["数据库", "οδος", "йод", "हिन्दी", "국어"],
      long: ['"end the last walrus"'],
    };
    for (const [name, queries] of Object.entries(expected))
      for (const query of queries) expect(await found(query), query).toEqual([name]);
    for (const query of ['"menu café"', "ca", "unsearched", "иод", "据数", "it's:*&", "café walrus"])
      expect(await found(query), query).toEqual([]);
    expect(await found("walrus")).toEqual(["often", "asked", "said", "long"]);
    expect(await literalHits(db, owner.person_id, "=>")).toMatchObject([{ session_id: "scripts", score: 1 }]);
    await commit(db, owner, [finding("cafe", ["rewritten"], { revision: 1, isFresh: true })]);
    expect([await found("cafe"), await found("rewritten")]).toEqual([[], ["cafe"]]);
  });

  check(
    "commands that were stored before they were searched are found, and can be erased",
    async ({ db, owner }) => {
      await commit(db, owner, [finding("old", ["Go", ["subagent", "make 数据 walruses"]])]);
      await sql`update watched_items set kind = 'command' where kind = 'subagent'`.execute(db);
      const found = async () => (await bestHits(db, owner.person_id, termsOf("walrus 数据 making"))).length;
      expect(await found()).toBe(0);
      await migrate(db, [...MIGRATIONS, SEARCHED_COMMANDS]);
      expect(await found()).toBe(1);
      await commit(db, owner, [finding("old", ["Go", "on"], { revision: 1, isFresh: true })]);
      expect(await found()).toBe(0);
    },
  );

  if (kind !== "postgres") return;

  check("one person's indexing holds up nobody else", async ({ db, owner, person }) => {
    const [ada, index, gate] = [await person("ada"), new IndexStore(db), deferred()];
    const holding = changingIndex(db, owner.person_id, () => gate.promise);
    const queued = Array.from({ length: 30 }, (_, at) => commit(db, owner, [finding(`s${at}`, ["word"])]));
    expect(await commit(db, ada.owner, [finding("hers", ["word"])])).toEqual(["taken"]);
    expect(await index.known(owner)).toEqual([]);
    gate.resolve();
    await Promise.all([holding, ...queued]);
    expect(await bestHits(db, owner.person_id, termsOf("word"))).toHaveLength(30);
  });

  check("every text column sorts by its bytes, and a slow statement is no outage", async ({ db }) => {
    const { rows } = await sql`select table_name, column_name, pg_sleep(2.2) from information_schema.columns
      where table_schema = 'public' and (data_type = 'integer' or data_type = 'text' and collation_name is distinct from 'C')
      and table_name <> 'schema_version'`.execute(db);
    expect(rows).toMatchObject([{ table_name: "database_identity" }]);
  });
});
