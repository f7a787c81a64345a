import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  boundRow,
  median,
  peakMb,
  plainRow,
  printTable,
  ratioRow,
  repeat,
  timed,
  withServer,
} from "./support.mjs";
import { TranscriptMaker } from "./transcripts.mjs";

const MB = 2 ** 20;
const ROUNDS = 3;

async function withTranscripts(fill, work) {
  const CLAUDE_CONFIG_DIR = mkdtempSync(join(tmpdir(), "sw-bench-claude-"));
  try {
    const maker = new TranscriptMaker();
    const file = fill(maker, CLAUDE_CONFIG_DIR);
    execFileSync("sync");
    return await work({ maker, file, settings: { CLAUDE_CONFIG_DIR } });
  } finally {
    rmSync(CLAUDE_CONFIG_DIR, { recursive: true });
  }
}

function manySessions(maker, folder) {
  while (maker.bytes < 798 * MB) maker.session(folder, maker.sessionBytes());
  return maker.session(folder, 2 * MB);
}

async function listWhole(call, maker, input = {}) {
  for (;;) {
    const { indexing, totals } = await call("well_list_claude_code_sessions", input);
    if (!indexing) return assert.equal(totals.tokens.output, maker.outputTokens);
  }
}

const many = await withTranscripts(manySessions, async ({ maker, file, settings }) => {
  const rounds = await repeat(ROUNDS, () =>
    withServer(async ({ call, env, pid }) => {
      const ccusage = await timed(() => {
        const report = execFileSync("ccusage", ["claude", "session", "--json", "--offline"], {
          env,
          maxBuffer: 100 * MB,
        });
        assert.equal(JSON.parse(report).totals.outputTokens, maker.outputTokens);
      });
      const answer = await timed(async () => {
        const { sessions, indexing } = await call("well_list_claude_code_sessions");
        assert.ok(indexing && sessions.some((row) => file.includes(row.claude_code_session_id)));
      });
      const first = answer + (await timed(() => listWhole(call, maker, { query: "the" })));
      const grown = await repeat(9, () => {
        maker.grow(file, 1);
        return timed(() => listWhole(call, maker));
      });
      return { ccusage, answer, first, grown: median(grown), peakMb: peakMb(pid) };
    }, settings),
  );
  const calls = await withServer(async ({ call, run }) => {
    const { session_id } = await call("session_start");
    let isIndexing = true;
    const indexed = listWhole(call, maker).finally(() => (isIndexing = false));
    const times = [];
    while (isIndexing) times.push(await timed(() => run(session_id, "1")));
    await indexed;
    return times;
  }, settings);
  return { rounds, calls };
});

const hugePeakMb = await withTranscripts(
  (maker, folder) => maker.session(folder, 700 * MB),
  ({ maker, settings }) =>
    withServer(({ call, pid }) => listWhole(call, maker).then(() => peakMb(pid)), settings),
);

const of = (name) => median(many.rounds.map((round) => round[name]));
const peer = execFileSync("ccusage", ["--version"], { encoding: "utf8" }).trim();
console.log("Watched sessions\n");
printTable([
  ratioRow("the first list, with the newest chats", of("answer"), peer, of("ccusage"), 1),
  ratioRow("first index, search included", of("first"), peer, of("ccusage"), 3),
  ratioRow("a list after one transcript grew", of("grown"), peer, of("ccusage"), 1 / 10),
  boundRow("the server's peak memory", of("peakMb"), 300, "MB"),
  boundRow("the same for one file of 700 MB", hugePeakMb, 300, "MB"),
  plainRow("`execute_code` during a first index", median(many.calls), "ms"),
  plainRow("the slowest such call", Math.max(...many.calls), "ms"),
]);
