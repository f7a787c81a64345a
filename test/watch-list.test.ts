/** The list learns of changes from the kernel and pages in SQL. Here it is held against listing every file and building every row. */

import fs from "node:fs";
import { dirname, join } from "node:path";
import { sql } from "kysely";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { isOnLocalDisk } from "../src/core/file-systems.ts";
import { claudeCode } from "../src/features/watch/agents/claude-code/claude-code.ts";
import { Indexer } from "../src/features/watch/index/indexer.ts";
import { bestHits } from "../src/features/watch/index/search-index.ts";
import { useSince } from "../src/features/watch/index/token-use.ts";
import { WatchStore } from "../src/features/watch/index/watch-store.ts";
import { Listing } from "../src/features/watch/list/listing.ts";
import { Search } from "../src/features/watch/list/search.ts";
import { ChangeFeed, inotifyLimits } from "../src/features/watch/reading/change-feed.ts";
import { FolderScan } from "../src/features/watch/reading/folder-scan.ts";
import { TranscriptFolder } from "../src/features/watch/reading/transcript-folder.ts";
import { listLines, searchLines } from "../src/features/watch/reply-lines.ts";
import { isListing } from "../src/features/watch/rows/activity.ts";
import { Machines, NOWHERE, silenced } from "../src/features/watch/rows/machines.ts";
import { rowOf } from "../src/features/watch/rows/rows.ts";
import {
  filterFor,
  matches,
  relevanceKey,
  timeIn,
  urgencyKey,
} from "../src/features/watch/rows/selection.ts";
import { OwnMachine } from "../src/features/watch/source.ts";
import { termsOf } from "../src/features/watch/transcripts/query.ts";
import { labelsOf } from "../src/features/watch/transcripts/search-text.ts";
import { migrate } from "../src/infra/db/migrate.ts";
import { MIGRATIONS } from "../src/infra/db/migrations.ts";
import { openSqlite } from "../src/infra/db/sqlite.ts";
import { localCaller } from "../src/team/access/local-person.ts";
import { ChatChanges, FOLDERS, LINKS, WORDS } from "./support/chat-changes.ts";
import { runs } from "./support/fuzz.ts";
import { Dice } from "./support/kill-dice.ts";
import { needs } from "./support/programs.ts";
import { onBothDatabases } from "./support/stores.ts";
import { LONG_AGO, Transcript, tokensOf } from "./support/transcripts.ts";
import { newWorld } from "./support/world.ts";

const WAIT_MS = 60_000;

async function newIndex(world, migrations = MIGRATIONS) {
  const db = await openSqlite(join(world.root, "index.db"));
  onTestFinished(() => db.destroy());
  await migrate(db, migrations);
  const { personId, workspaces } = await localCaller(db);
  return { db, owner: { person_id: personId, workspace_id: workspaces[0].id } };
}

async function filesIn(db) {
  const columns = ["path", "session_id", "present", "size", "summary"];
  return (await db.selectFrom("transcripts").select(columns).orderBy("path").execute()).map(Object.values);
}

/** Each term is ranked in every session. */
async function searchEverywhere(db, personId, query) {
  const terms = termsOf(query);
  if (terms.length === 0) return Search.for(db, personId, query);
  const hitsOf = async (some) =>
    new Map((await bestHits(db, personId, some)).map((hit) => [hit.session_id, hit]));
  const hitsByTerm = await Promise.all(terms.map((term) => hitsOf([term])));
  return new Search(db, terms, hitsByTerm, terms.length > 1 ? await hitsOf(terms) : new Map());
}

async function fromEveryRow({ db, owner }, machines, filter, query) {
  const all = await new WatchStore(db).sessions(owner.person_id, [owner.workspace_id]);
  const search = query && (await searchEverywhere(db, owner.person_id, query));
  const shown = all
    .flatMap((session) => {
      const row = rowOf(session, all, machines);
      if (!matches(filter, row)) return [];
      if (!search) return [{ row, key: urgencyKey(row, session.added_at) }];
      const searched = { id: session.session_id, activeMs: timeIn(row.last_activity_at) };
      const found = search.in({ ...searched, labels: labelsOf(row.title, session.summary) });
      return found ? [{ row, key: relevanceKey(searched, found, isListing(session.summary)) }] : [];
    })
    .sort((a, b) => (a.key < b.key ? -1 : 1));
  const lines = (query ? searchLines : listLines)({
    count: shown.length,
    isFiltered: shown.length < all.length,
    notable: shown.map(({ row }) => row),
    partialCount: shown.filter(({ key }) => !key.startsWith("00", 2)).length,
    isOnlyAsker: shown.every(({ key }) => key.startsWith("1")),
  });
  return { shown, lines, size: all.length };
}

function anyFilter(dice) {
  const sometimes = (choices) => (dice.below(4) === 0 ? dice.pick(choices) : undefined);
  const input = {
    watch_state: sometimes(["watching", "stopped"]),
    project: sometimes([...FOLDERS, "/", "shop", "ÉTÉ", "~/shop/", "~/SHOP", "%"]),
    since: sometimes(["1m", "2h", "30d"]),
    until: sometimes(["1m", "2h", "30d"]),
  };
  const activity = dice.pick(["working", "waiting", "idle", "failed", "ended", "unknown"]);
  return filterFor(dice.pick([{}, input, { activity }, { ...input, activity }]), "/home/ada");
}

/** This machine alone, or laptops that differ in what they know. */
function anyMachines(dice, live, sessionId) {
  const here = { name: "here", live };
  const older = { name: "older", live: { ...live, withLiveFiles: [] }, stopped: new Set([sessionId]) };
  const laptops = new Map(Object.entries({ 0: here, 1: older, 2: silenced(here) }));
  return dice.pick([new Machines(here), new Machines(NOWHERE, laptops)]);
}

async function choose(dice, sessionId, ...indexes) {
  const [title, link] = [dice.pick([...WORDS, null]), dice.pick(LINKS)];
  const choice = dice.pick([
    (store, owner) => store.update(owner.person_id, sessionId, { watch_state: "stopped" }),
    (store, owner) => store.update(owner.person_id, sessionId, { watch_state: "watching" }),
    (store, owner) => store.update(owner.person_id, sessionId, { watch_state: "watching", title }),
    (store, owner) => store.add(owner, link, "watching"),
    async (store, owner) => {
      await store.update(owner.person_id, sessionId, { watch_state: "stopped" });
      await store.remove(owner.person_id, sessionId);
    },
  ]);
  for (const { db, owner } of indexes) await choice(new WatchStore(db), owner);
}

onBothDatabases((check, kind) => {
  const { seed, numRuns } = runs(kind === "sqlite" ? 150 : 40);
  check(`with the seed ${seed}, each list is that of every file and every row`, async (scene) => {
    const { db, other, owner, spaces } = scene;
    const [world, dice] = [newWorld(), new Dice(`${seed} ${kind}`)];
    const [changes, plain] = [new ChatChanges(world, dice), await newIndex(world)];
    const settings = { agentHomes: world.agentHomes, home: world.home };
    const machine = new OwnMachine(db, settings, owner);
    // So that both sides see each session at the same age.
    vi.setSystemTime(Date.now());
    onTestFinished(() => vi.useRealTimers());
    for (let step = 0; step < numRuns; step++) {
      const made = Array.from({ length: 1 + dice.below(3) }, () => changes.next());
      const { id } = dice.pick(changes.chats);
      if (dice.below(4) === 0) await choose(dice, id, { db: other, owner }, plain);
      const { live } = await machine.look();
      // A first call about an unknown session lists every file, and takes no watches.
      await new OwnMachine(plain.db, settings, plain.owner).look(WAIT_MS, { only: "nobody" });
      expect(await filesIn(db), `step ${step}: ${made}`).toEqual(await filesIn(plain.db));

      await sql`update watched_sessions set laptop_id = ${String(step % 4)} where session_id = ${id}`.execute(
        db,
      );
      const [machines, filter, most] = [anyMachines(dice, live, id), anyFilter(dice), 1 + dice.below(30)];
      const query = dice.pick([
        "",
        "",
        "",
        changes.words(),
        `${changes.words()} fixed ${changes.words()} ${id.slice(0, 8)}`,
        `"${changes.words()}"`,
        dice.pick([...WORDS, "car", "FIX", "索"]),
      ]);
      const { shown, lines, size } = await fromEveryRow(scene, machines, filter, query);
      const skipped = dice.pick([0, dice.below(shown.length + 1)]);
      const wanted = { filter, most, after: shown[skipped - 1]?.key };
      const listing = new Listing(db, owner.person_id, spaces, machines);
      const listed = await (query ? listing.byRelevance(wanted, query) : listing.byUrgency(wanted));
      expect(
        [listed.page.map(({ row, key }) => ({ row, key })), (query ? searchLines : listLines)(listed)],
        `step ${step}: ${JSON.stringify({ query, ...wanted })}`,
      ).toEqual([shown.slice(skipped, skipped + most), lines]);
      const ended = await listing.byUrgency({ filter: { activity: "ended" }, most: 1 });
      expect(ended.count).toBe((await fromEveryRow(scene, machines, { activity: "ended" }, "")).shown.length);
      const counts = await db.selectFrom("transcripts").selectAll().execute();
      const sums = Object.keys(tokensOf()).map((name) => counts.reduce((sum, row) => sum + row[name], 0));
      expect(await new WatchStore(db).totals(owner)).toEqual({
        sessions: size,
        tokens: tokensOf(...sums),
        ...(sums[0] ? { cost_usd: null, unpriced_models: ["claude-test"] } : { cost_usd: 0 }),
      });
    }
  });
});

test("a project is found however its case was typed, and its neighbour is not", () => {
  const filter = filterFor({ project: "~/Shop" }, "/home/ada");
  const found = ["/home/ada/shop/web", "/home/ada/shop2"].map((cwd) => matches(filter, { cwd }));
  expect(found).toEqual([true, false]);
});

test("sessions that were indexed before the list was kept in SQL are listed and counted", async () => {
  const before = MIGRATIONS.findIndex((steps) => JSON.stringify(steps).includes("watched_totals"));
  const { db, owner } = await newIndex(newWorld(), MIGRATIONS.slice(0, before));
  const summary = JSON.stringify({ branches: [], titles: { ai: "Walrus" }, pending: {}, todos: [] });
  for (const [session_id, watch_state] of Object.entries({ one: "watching", two: "removed" }))
    await db
      .insertInto("watched_sessions")
      .values({ ...owner, session_id, watch_state, added_at: "" })
      .execute();
  const transcript = { session_id: "one", path: "/one", inode: "", is_main: 1, summary, output: 7 };
  await db
    .insertInto("transcripts")
    .values({ ...owner, ...transcript })
    .execute();
  await migrate(db);
  const listing = new Listing(db, owner.person_id, [owner.workspace_id], new Machines(NOWHERE));
  expect((await listing.byRelevance({ filter: {}, most: 9 }, "wal")).page).toMatchObject([{ id: "one" }]);
  expect(await new WatchStore(db).totals(owner)).toEqual({
    sessions: 1,
    tokens: tokensOf(0, 7, 0, 0),
    cost_usd: null,
    unpriced_models: ["unknown model"],
  });
});

test("what release 0.1.0 indexed is read again where it is on disk, and kept where it is not", async () => {
  const world = newWorld();
  const before = MIGRATIONS.findIndex((steps) => JSON.stringify(steps).includes("former_totals"));
  const { db, owner } = await newIndex(world, MIGRATIONS.slice(0, before));
  const chats = ["here", "gone"].map((id) => new Transcript(world, { id }).user("Go").reply("a"));
  const model = "claude-haiku-4-5";
  const summary = JSON.stringify({ isMain: true, model, branches: [], titles: {}, pending: {}, todos: [] });
  for (const [message_key, { id: session_id, path }] of chats.entries()) {
    const { ino, size, mtimeMs } = fs.statSync(path);
    const seen = { path, inode: String(ino), size, read_bytes: size, mtime_ms: mtimeMs };
    await db
      .insertInto("watched_sessions")
      .values({ ...owner, session_id, watch_state: "watching", title: "Mine", added_at: "" })
      .execute();
    const { transcript_id } = await db
      .insertInto("transcripts")
      .values({ ...owner, ...seen, session_id, is_main: 1, summary, output: 7 })
      .returning("transcript_id")
      .executeTakeFirstOrThrow();
    const tokens = { input: 0, output: 7, cache_write: 0, cache_read: 0 };
    await db
      .insertInto("watched_responses")
      .values({ transcript_id, workspace_id: owner.workspace_id, message_key, ...tokens })
      .execute();
  }
  fs.rmSync(chats[1].path);
  await migrate(db);
  await new Indexer(db, world.agentHomes, owner).refresh(WAIT_MS);
  expect(await new WatchStore(db).sessions(owner.person_id, [owner.workspace_id])).toMatchObject([
    {
      session_id: "gone",
      agent: "claude-code",
      title: "Mine",
      tokens: { output: 7 },
      cost: { cost_usd: 0.000035 },
    },
    { session_id: "here", agent: "claude-code", title: "Mine", tokens: { output: 2 } },
  ]);
  const use = await useSince(db, owner.person_id, [owner.workspace_id], new Date(0));
  expect(use.map((one) => one.model).sort()).toEqual([`${model} (presumed)`, "claude-test"]);
});

describe("the kernel's events", () => {
  function watchesHeld() {
    const read = (fd) =>
      fs.existsSync(`/proc/self/fdinfo/${fd}`) ? fs.readFileSync(`/proc/self/fdinfo/${fd}`, "utf8") : "";
    return fs.readdirSync("/proc/self/fdinfo").flatMap((fd) => read(fd).match(/^inotify /gm) ?? []).length;
  }

  async function scene(context) {
    needs(context, "linux");
    const world = newWorld();
    if (!isOnLocalDisk(world.root))
      context.skip("The temp folder's file system does not report every change.");
    const { db, owner } = await newIndex(world);
    const indexer = new Indexer(db, world.agentHomes, owner);
    const rowOf = ({ path }) =>
      db.selectFrom("transcripts").selectAll().where("path", "=", path).executeTakeFirst();
    async function isSeen(chat) {
      await indexer.refresh(WAIT_MS);
      const row = await rowOf(chat);
      return row?.present === 1 && row.size === fs.statSync(chat.path).size;
    }
    const chat = (options) => new Transcript(world, options).user("Go");
    return { world, db, owner, indexer, rowOf, isSeen, chat, projects: join(world.claude, "projects") };
  }

  test("only a server that lists takes watches, a sweep finds what they miss, and idle ones go back", async (context) => {
    const { world, indexer, isSeen, chat, rowOf } = await scene(context);
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    onTestFinished(() => vi.useRealTimers());
    const [one, held] = [chat(), watchesHeld()];
    await indexer.refresh(WAIT_MS, { only: one.id });
    expect(watchesHeld()).toBe(held);
    await indexer.refresh(WAIT_MS);
    expect(watchesHeld()).toBe(held + 2);
    // A name that is made later, somewhere else, is the one way to write that a test can hide from a watch.
    fs.linkSync(one.path, join(world.root, "alias"));
    fs.appendFileSync(join(world.root, "alias"), "\n");
    expect(await isSeen(one)).toBe(false);
    vi.advanceTimersByTime(5 * 60_000);
    await expect.poll(async () => (await rowOf(one)).size).toBe(fs.statSync(one.path).size);
    vi.advanceTimersByTime(60 * 60_000);
    await indexer.refresh(WAIT_MS, { only: one.id });
    expect(watchesHeld()).toBe(held);
    expect(await isSeen(one.reply("a"))).toBe(true);
  });

  test("a change is seen after more events than the queue holds", async (context) => {
    const { isSeen, chat } = await scene(context);
    const [one, noisy] = [chat(), [chat(), chat()]];
    await isSeen(one);
    // The kernel merges an event with the one before, if they are alike.
    for (let n = 0; n <= 2 * inotifyLimits().events; n++) fs.utimesSync(noisy[n % 2].path, 1, 1);
    expect(await isSeen(one.reply("a"))).toBe(true);
  });

  test("a change is seen behind a link of either kind, and in a new projects folder", async (context) => {
    const { world, isSeen, chat, projects } = await scene(context);
    const [soft, hard, inLinked] = [chat(), chat(), chat({ cwd: "/linked" })];
    const elsewhere = (name) => join(world.root, name);
    for (const [path, name] of [
      [soft.path, "soft"],
      [dirname(inLinked.path), "folder"],
    ]) {
      fs.renameSync(path, elsewhere(name));
      fs.symlinkSync(elsewhere(name), path);
    }
    fs.linkSync(hard.path, elsewhere("hard"));
    await isSeen(soft);
    for (const [one, name] of [
      [soft, "soft"],
      [hard, "hard"],
      [soft, "soft"],
    ]) {
      fs.appendFileSync(elsewhere(name), "\n");
      expect(await isSeen(one)).toBe(true);
    }
    fs.renameSync(elsewhere("folder"), elsewhere("former"));
    fs.cpSync(elsewhere("former"), elsewhere("folder"), { recursive: true });
    expect(await isSeen(inLinked.reply("a"))).toBe(true);
    fs.rmSync(projects, { recursive: true });
    expect(await isSeen(chat())).toBe(true);
    fs.renameSync(world.claude, elsewhere("former-claude"));
    expect(await isSeen(chat())).toBe(true);
  });

  test("a transcript that comes back elsewhere keeps its row", async (context) => {
    const { world, db, isSeen, chat } = await scene(context);
    const [one, other] = [chat({ at: LONG_AGO }), chat({ cwd: "/other" })];
    await isSeen(one);
    fs.renameSync(one.path, join(world.root, "aside"));
    await isSeen(other);
    one.path = join(dirname(other.path), `${one.id}.jsonl`);
    fs.renameSync(join(world.root, "aside"), one.path);
    expect([await isSeen(one), (await filesIn(db)).length]).toEqual([true, 2]);
  });

  test("a server with other Claude Code files does not leave these marked as gone", async (context) => {
    const { world, db, owner, isSeen, chat, rowOf } = await scene(context);
    const one = chat();
    await isSeen(one);
    await new Indexer(
      db,
      { ...world.agentHomes, "claude-code": join(world.root, "other-claude") },
      owner,
    ).refresh(WAIT_MS);
    expect([(await rowOf(one)).present, await isSeen(one)]).toEqual([0, true]);
  });

  test("a session that another server puts back is read, though no file has changed", async (context) => {
    const { db, owner, isSeen, chat } = await scene(context);
    const [one, store] = [chat(), new WatchStore(db)];
    await store.add(owner, one.id, "removed");
    expect(await isSeen(one)).toBe(false);
    await store.update(owner.person_id, one.id, { watch_state: "watching" });
    expect(await isSeen(one)).toBe(true);
  });

  test("without enough watches, or on another file system, none is kept and nothing is claimed", async (context) => {
    const { chat, projects } = await scene(context);
    const [held, one] = [watchesHeld(), chat()];
    const foldersAt = (root) => [new TranscriptFolder(root, "claude-code", claudeCode.layouts[0])];
    async function changesWith(feed, folder = projects) {
      onTestFinished(() => feed.close());
      await new FolderScan(foldersAt(folder)).findAll(await feed.open());
      one.reply("a");
      return feed.take();
    }
    const allowing = (watches) =>
      new ChangeFeed(foldersAt(projects), () => ({ ...inotifyLimits(), watches }));
    expect(await changesWith(allowing(1))).toBeUndefined();
    expect(
      await changesWith(new ChangeFeed(foldersAt("/proc/self/fdinfo")), "/proc/self/fdinfo"),
    ).toBeUndefined();
    expect(watchesHeld()).toBe(held);
    expect(await changesWith(allowing(2))).toEqual([one.path]);
  });
});
