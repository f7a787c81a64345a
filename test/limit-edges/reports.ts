import { sql } from "kysely";
import { LIMITS } from "../../scripts/limits.mjs";
import { post } from "../support/laptops.ts";
import { upload } from "./requests.ts";
import { EXHAUSTED, INVALID, OK, several } from "./rig.ts";

const HELLO = { laptop_id: "a".repeat(16), name: "laptop", sends_text: false, listens: false };
const QUIET = { running: [], dead: [], stopped: [], hasLiveFiles: true, waits: [], windows: [], ends: [] };

/** Each column's value is SQL, in which `n` counts the rows. */
function seed({ team, personId, workspaceId }, table, count, columns) {
  return sql`with recursive numbers(n) as (select 1 union all select n + 1 from numbers where n < ${count})
    insert into ${sql.table(table)} (person_id, workspace_id, ${sql.raw(Object.keys(columns).join())})
    select ${personId}, ${workspaceId}, ${sql.raw(Object.values(columns).join())} from numbers`.execute(
    team.db,
  );
}

const transcriptRow = (size) => ({ session_id: "'s'", path: "n", inode: "''", summary: "'{}'", size });

function transcript(index, responses = 0) {
  return {
    ...{ key: String(index).padStart(24, "0"), session_id: `session-${index}`, mark: "0" },
    ...{ is_fresh: true, is_present: true, changed_ms: 0, precedence: 0, first_response: null },
    summary: { branches: [], titles: {}, pending: {}, todos: [] },
    ...{ items: [], outcomes: [], responses: several(responses, (id) => [id, 1, 1, 0, 0, null]) },
  };
}

async function report(rig, batch, prepare) {
  const person = await rig.person();
  const { revision } = await post(person.team, person, "hello", HELLO);
  await prepare?.(person);
  const empty = { laptop_id: HELLO.laptop_id, revision, transcripts: [], gone: [], withdrawn: [] };
  return post(person.team, person, "batch", { ...empty, ...batch });
}

const reportOneMore = (rig, ...held) =>
  report(rig, { transcripts: [transcript(0)] }, (person) => seed(person, ...held));

export const ON_REPORTS = [
  {
    name: "a person's laptops",
    async probe(count, rig) {
      const person = await rig.person();
      const laptop = { laptop_id: "n", name: "n", sends_text: 0, listens: 0, revision: "''", seen_at: "''" };
      await seed(person, "laptops", count - 1, laptop);
      return post(person.team, person, "hello", HELLO);
    },
    under: [LIMITS.reported.laptops, OK],
    over: [LIMITS.reported.laptops + 1, EXHAUSTED],
  },
  {
    name: "a person's reported sessions",
    probe: (count, rig) =>
      reportOneMore(rig, "watched_sessions", count - 1, {
        session_id: "n",
        watch_state: "'watching'",
        added_at: "''",
      }),
    under: [LIMITS.reported.sessions, OK],
    over: [LIMITS.reported.sessions + 1, EXHAUSTED],
  },
  {
    name: "a person's reported transcripts",
    probe: (count, rig) => reportOneMore(rig, "transcripts", count - 1, transcriptRow(0)),
    under: [LIMITS.reported.transcripts, OK],
    over: [LIMITS.reported.transcripts + 1, EXHAUSTED],
  },
  {
    name: "bytes that a person has reported before",
    probe: (bytes, rig) => reportOneMore(rig, "transcripts", 1, transcriptRow(bytes)),
    under: [LIMITS.reported.characters - 1, OK],
    over: [LIMITS.reported.characters, EXHAUSTED],
  },
  {
    name: "bytes of a report",
    probe: async (bytes, rig) => upload(await rig.person(), "/report/hello", { format: 1, ...HELLO }, bytes),
    under: [LIMITS.reportBytes, { status: 200 }],
    over: [LIMITS.reportBytes + 1, { status: 413 }],
  },
  {
    name: "transcripts in a report",
    probe: (count, rig) => report(rig, { transcripts: several(count, transcript) }),
    under: [LIMITS.report.transcripts, OK],
    over: [LIMITS.report.transcripts + 1, INVALID],
  },
  {
    name: "records in a report",
    probe: (count, rig) => report(rig, { transcripts: [transcript(0, 1), transcript(1, count - 1)] }),
    under: [LIMITS.report.records, OK],
    over: [LIMITS.report.records + 1, INVALID],
  },
  {
    name: "live sessions of a laptop",
    probe: (count, rig) =>
      report(rig, { live: { ...QUIET, running: several(count, (pid) => [`session-${pid}`, { pid }]) } }),
    under: [LIMITS.laptopLiveSessions, OK],
    over: [LIMITS.laptopLiveSessions + 1, INVALID],
  },
];
