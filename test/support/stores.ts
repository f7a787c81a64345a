import { join } from "node:path";
import { afterAll, describe, onTestFinished, test } from "vitest";
import { newToken } from "../../src/core/ids.ts";
import { lazy } from "../../src/core/timing.ts";
import { spacedForSearch } from "../../src/features/watch/transcripts/search-text.ts";
import { emptySummary } from "../../src/features/watch/transcripts/summary.ts";
import { migrate } from "../../src/infra/db/migrate.ts";
import { openPostgres } from "../../src/infra/db/postgres.ts";
import { openSqlite } from "../../src/infra/db/sqlite.ts";
import { Directory } from "../../src/team/access/directory.ts";
import { localCaller } from "../../src/team/access/local-person.ts";
import { scratchFolder } from "./folders.ts";
import { newDatabase, Postgres } from "./postgres.ts";
import { needs } from "./programs.ts";

/** One server for the file, started by the first test that asks for it. */
export function postgresOnDemand() {
  const started = [];
  afterAll(() => started[0]?.dispose());
  const start = lazy(async () => {
    started.push(await Postgres.start());
    return started[0];
  });
  return (context) => {
    needs(context, "postgres");
    return start();
  };
}

/** For a file that never stops it: gives a new database's URL, on the whole run's server where that has one. */
export function steadyPostgres() {
  const { postgres: ofRun } = JSON.parse(process.env.SESSIONWELL_TEST_SERVICES ?? "{}");
  const own = postgresOnDemand();
  return async (context) => newDatabase(ofRun ?? (await own(context)).url);
}

/** Runs each `check(name, body)` on both databases. `body` gets a fresh one, as two servers see it. */
export function onBothDatabases(define) {
  const postgres = steadyPostgres();
  const openers = {
    // Two connections of one thread would block each other.
    sqlite: async () => Array(2).fill(await openSqlite(join(scratchFolder(), "test.db"))),
    postgres: async (context) => {
      const url = await postgres(context);
      return [openPostgres(url), openPostgres(url)];
    },
  };
  describe.each(Object.keys(openers))("on %s", (kind) => {
    const check = (name, body) =>
      test(name, async (context) => {
        const servers = await openers[kind](context);
        onTestFinished(() => Promise.all([...new Set(servers)].map((db) => db.destroy())));
        await body(await sceneOn(servers));
      });
    define(check, kind);
  });
}

async function sceneOn(servers) {
  const [db] = servers;
  const race = (count, work) =>
    Promise.all(Array.from({ length: count }, (_, at) => work(servers[at % 2], at)));
  await race(2, (server) => migrate(server));
  const locals = await race(4, localCaller);
  const directory = new Directory(db);
  const person = async (name) => {
    await directory.addMember((await directory.createWorkspace(name)).workspace_id, name);
    return personOf(await directory.callerNamed(name));
  };
  return { db, other: servers[1], race, locals, person, ...personOf(locals[0]) };
}

function personOf(caller) {
  const workspaceId = caller.workspaces[0].id;
  const call = () => ({
    caller,
    workspaceId,
    writeWorkspaceId: () => workspaceId,
    readableWorkspaceIds: [workspaceId],
    token: newToken(),
    msLeft: () => 10_000,
  });
  return {
    caller,
    call,
    spaces: [workspaceId],
    owner: { person_id: caller.personId, workspace_id: workspaceId },
  };
}

/** What a reader found in the transcript of the session `name`. An item is a prompt's text, or `[kind, text, key]`. */
export function finding(
  name,
  items,
  { responses = [], revision = 0, bornMs = 1, isFresh = revision === 0 } = {},
) {
  const rows = items.map((item, at) => {
    const [kind, text, key = `${revision}.${at}`] = typeof item === "string" ? ["prompt", item] : item;
    return [kind, key, "2026-01-01T00:00:00.000Z", text, null, spacedForSearch(text)];
  });
  const summary = { ...emptySummary(), isMain: true, cwd: "/shop\\u0000", lastReply: "half \ud83d, nul \0" };
  return {
    file: {
      agent: "claude-code",
      name,
      path: `/${name}.jsonl`,
      inode: name,
      size: 2 ** 33,
      mtimeMs: Date.now() + 0.25,
      bornMs,
    },
    revision,
    segment: {
      bookmark: { offset: 2 ** 33, fingerprint: "", summary },
      isFresh,
      isLast: true,
      firstResponse: responses[0]?.[0] ?? null,
      items: JSON.stringify(rows),
      responses: JSON.stringify(responses),
      lateOutcomes: "[]",
    },
  };
}
