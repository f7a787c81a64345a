import { sql } from "kysely";
import { post } from "../support/laptops.ts";
import { upload } from "./requests.ts";
import { EXHAUSTED, INVALID, MB, OK, several } from "./rig.ts";

const KEPT = "up to 100 laptops, 100,000 sessions, 200,000 transcripts and 4 GB for each person";
const REQUEST = "A request has at most 4 MB, 200 transcripts and 5,000 records";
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
    says: KEPT,
    async probe(count, rig) {
      const person = await rig.person();
      const laptop = { laptop_id: "n", name: "n", sends_text: 0, listens: 0, revision: "''", seen_at: "''" };
      await seed(person, "laptops", count - 1, laptop);
      return post(person.team, person, "hello", HELLO);
    },
    under: [100, OK],
    over: [101, EXHAUSTED],
  },
  {
    name: "a person's reported sessions",
    says: KEPT,
    probe: (count, rig) =>
      reportOneMore(rig, "watched_sessions", count - 1, {
        session_id: "n",
        watch_state: "'watching'",
        added_at: "''",
      }),
    under: [100_000, OK],
    over: [100_001, EXHAUSTED],
  },
  {
    name: "a person's reported transcripts",
    says: KEPT,
    probe: (count, rig) => reportOneMore(rig, "transcripts", count - 1, transcriptRow(0)),
    under: [200_000, OK],
    over: [200_001, EXHAUSTED],
  },
  {
    name: "bytes that a person has reported before",
    says: KEPT,
    probe: (bytes, rig) => reportOneMore(rig, "transcripts", 1, transcriptRow(bytes)),
    under: [4096 * MB - 1, OK],
    over: [4096 * MB, EXHAUSTED],
  },
  {
    name: "bytes of a report",
    says: REQUEST,
    probe: async (bytes, rig) => upload(await rig.person(), "/report/hello", { format: 1, ...HELLO }, bytes),
    under: [4 * MB, { status: 200 }],
    over: [4 * MB + 1, { status: 413 }],
  },
  {
    name: "transcripts in a report",
    says: REQUEST,
    probe: (count, rig) => report(rig, { transcripts: several(count, transcript) }),
    under: [200, OK],
    over: [201, INVALID],
  },
  {
    name: "records in a report",
    says: REQUEST,
    probe: (count, rig) => report(rig, { transcripts: [transcript(0, 1), transcript(1, count - 1)] }),
    under: [5000, OK],
    over: [5001, INVALID],
  },
  {
    name: "live sessions of a laptop",
    says: "up to 2,000 live or waiting sessions",
    probe: (count, rig) =>
      report(rig, { live: { ...QUIET, running: several(count, (pid) => [`session-${pid}`, { pid }]) } }),
    under: [2000, OK],
    over: [2001, INVALID],
  },
];
