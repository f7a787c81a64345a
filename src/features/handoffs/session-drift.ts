import { asRefusal } from "../../core/errors.ts";
import { sessionOfRun } from "../../core/ids.ts";
import { REPLY_CHARACTERS, shorten } from "../../core/text.ts";
import type { Device, RunReport, RunSummary } from "../../device/device.ts";
import type { HistoryRun } from "../../device/history.ts";
import { mask } from "../../infra/secrets/screen.ts";
import { privateChangesOf } from "../sessions/private-changes.ts";
import { variableNames } from "./observer.ts";
import type { HandoffRecord } from "./record.ts";
import type { TakenSession } from "./shapes.ts";
import type { Findings } from "./tree-drift.ts";

const RECENT_RUNS = 3;
const MOST_RUNS = 10;
const LEAST_CODE = 80;
const LAST_LINES = 5;
const LAST_CHARACTERS = 400;

/** A handoff's sessions as they are now. `copies` gives the session that stands in for each original. */
export async function sessionsNow(
  handoff: HandoffRecord,
  copies: Record<string, string>,
  device: Device,
): Promise<Findings & { sessionsWithin(characters: number): TakenSession[] }> {
  const { sessions: handed, running_runs } = handoff.observed;
  const findings: Findings = { drift: [], notChecked: [] };
  /** The runs that are shown however little room there is. */
  const needed = new Set<string>();
  const peek = (sessionId: string, runId: string) =>
    device.inspectRun(sessionId, runId, { waitMs: 0, mostBytes: 16_384, isPeek: true });

  async function take({
    session_id: original,
    name,
    variables,
  }: Pick<(typeof handed)[number], "session_id" | "name" | "variables">): Promise<TakenSession[]> {
    const session_id = copies[original] ?? original;
    if (handoff.snapshots && !copies[original])
      return handoff.snapshots[original]
        ? [{ session_id, name, state: "in a snapshot", variables, runs: [] }]
        : gone(original);
    const isKept = Object.hasOwn(handoff.last_runs, original);
    if (!(await device.sessionStatus(session_id))) return isKept ? gone(session_id) : [];
    const outline = await device.outlineSession(session_id, false);
    const wasRunning = (run: RunSummary) => running_runs.some(({ run_id }) => run_id === run.run_id);
    const query = { most: MOST_RUNS, withOutputs: false, withLastWords: true };
    const history = await orNote(`The history of ${session_id}`, device.readHistory(session_id, query));
    const latest = history?.runs ?? outline.runs.slice(0, RECENT_RUNS);
    const isLatest = ({ run_id }: RunSummary) => latest.some((run) => run.run_id === run_id);
    const shown: (RunSummary & Pick<HistoryRun, "fate" | "last_words">)[] = [
      ...latest,
      ...outline.runs.filter((run) => !isLatest(run) && (run.state === "running" || wasRunning(run))),
    ];
    const runs = shown.map(async (run, index) => {
      const { run_id, state, verdict, code, fate, last_words = "" } = run;
      const isNeeded = index < RECENT_RUNS || state === "running" || wasRunning(run);
      if (isNeeded) needed.add(run_id);
      // A copy has its original's runs in its history, and cannot be asked about them.
      const last_lines =
        isNeeded && sessionOfRun(run_id) === session_id
          ? await orNote(`The output of ${run_id}`, peek(session_id, run_id).then(lastLines))
          : mask(last_words);
      return {
        run_id,
        state,
        verdict,
        code: mask(shorten(code, 2 * REPLY_CHARACTERS)),
        fate,
        last_lines: last_lines ?? "",
      };
    });
    if (
      isKept &&
      session_id === original &&
      (outline.runs[0]?.run_id ?? "") !== handoff.last_runs[original]
    ) {
      findings.drift.push({
        kind: "session_used",
        detail: `${session_id} has run more code since the handoff.`,
      });
    }
    if (isKept && outline.loss)
      findings.drift.push({ kind: "variables_lost", detail: `${session_id}: ${outline.loss}` });
    const { count, line } = isKept ? await privateChangesOf(device, session_id) : {};
    return [
      {
        session_id,
        name,
        private_changes: count || undefined,
        note: line,
        state: outline.state,
        variables: variableNames(outline),
        runs: await Promise.all(runs),
        copy_of: session_id === original ? undefined : original,
      },
    ];
  }

  function gone(sessionId: string): [] {
    findings.drift.push({ kind: "session_gone", detail: `${sessionId} no longer exists.` });
    return [];
  }

  async function checkRun({ run_id, session_id }: (typeof running_runs)[number]): Promise<void> {
    const run = await peek(session_id, run_id);
    if (run.state === "finished")
      findings.drift.push({
        kind: "run_finished",
        detail: `${run_id} has finished, with the verdict ${run.verdict}.`,
      });
  }

  const orNote = <T>(what: string, work: Promise<T>) =>
    work.catch((error) => void findings.notChecked.push(`${what}: ${asRefusal(error).message}`));
  // An import's runs stayed behind, and their ids mean nothing here.
  const reachable = handoff.snapshots ? [] : running_runs;
  if (handoff.snapshots)
    findings.notChecked.push(
      ...running_runs.map(
        ({ run_id }) => `The run ${run_id}: it stayed on ${handoff.observed.device || "its server"}.`,
      ),
    );
  // A run started without a session has a throw-away one, which is not among the handoff's sessions.
  const throwAways = reachable
    .filter((run) => !handed.some(({ session_id }) => session_id === run.session_id))
    .map(({ session_id }) => ({ session_id, name: null, variables: [] }));
  const taken = await Promise.all(
    [...handed, ...throwAways].map((session) => orNote(`The session ${session.session_id}`, take(session))),
  );
  for (const run of reachable) await orNote(`The run ${run.run_id}`, checkRun(run));
  const sessions = taken.flatMap((one) => one ?? []);
  return { ...findings, sessionsWithin: (characters) => withCodeThatFits(sessions, needed, characters) };
}

/** Every needed run has the start of its code. The room that is left goes to whole code, newest first, and then to more runs. */
function withCodeThatFits(sessions: TakenSession[], needed: Set<string>, characters: number): TakenSession[] {
  type Run = TakenSession["runs"][number];
  const cut = (run: Run, most: number): Run =>
    run.code.length > most ? { ...run, code: shorten(run.code, most), code_truncated: true } : run;
  const sizeOf = (value: unknown) => JSON.stringify(value).length + 1;
  const least = sessions.map((session) => ({
    ...session,
    runs: session.runs.filter(({ run_id }) => needed.has(run_id)).map((run) => cut(run, LEAST_CODE)),
  }));
  const share = Math.max(0, characters - sizeOf(least)) / sessions.length;
  return sessions.map((session) => {
    let room = share;
    const runs = session.runs.flatMap((run) => {
      const paid = needed.has(run.run_id) ? sizeOf(cut(run, LEAST_CODE)) : 0;
      // Escapes make code longer as JSON, in about the same measure throughout.
      const spare = Math.floor(((room + paid - sizeOf(cut(run, 1))) * run.code.length) / sizeOf(run.code));
      const shown = sizeOf(run) - paid <= room ? run : cut(run, Math.max(LEAST_CODE, spare));
      const isShown = paid > 0 || sizeOf(shown) <= room;
      room = isShown ? room + paid - sizeOf(shown) : 0;
      return isShown ? [shown] : [];
    });
    return { ...session, runs };
  });
}

function lastLines({ stdout, stderr, result = "" }: RunReport): string {
  const lines = mask(
    [stdout, stderr, result]
      .map((text) => text.trimEnd())
      .filter(Boolean)
      .join("\n"),
  ).split("\n");
  return lines
    .slice(-LAST_LINES)
    .map((line) => shorten(line, LAST_CHARACTERS / 2))
    .join("\n")
    .slice(-LAST_CHARACTERS)
    .toWellFormed();
}
