import { asRefusal } from "../../core/errors.ts";
import { shorten } from "../../core/text.ts";
import type { Device, RunReport, RunSummary } from "../../device/device.ts";
import { mask } from "../../infra/secrets/screen.ts";
import { variableNames } from "./observer.ts";
import type { HandoffRecord } from "./record.ts";
import type { TakenSession } from "./shapes.ts";
import type { Findings } from "./tree-drift.ts";

const RECENT_RUNS = 3;
const LAST_LINES = 5;
const LAST_CHARACTERS = 400;

/** A handoff's sessions as they are now. `copies` gives the session that stands in for each original. */
export async function sessionsNow(
  handoff: HandoffRecord,
  copies: Record<string, string>,
  device: Device,
): Promise<Findings & { sessions: TakenSession[] }> {
  const { sessions: handed, running_runs } = handoff.observed;
  const findings: Findings = { drift: [], notChecked: [] };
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
    const shown = outline.runs.filter(
      (run, index) => index < RECENT_RUNS || run.state === "running" || wasRunning(run),
    );
    const runs = shown.map(async ({ run_id, state, verdict, code }) => ({
      run_id,
      state,
      verdict,
      code: mask(code),
      last_lines: (await orNote(`The output of ${run_id}`, peek(session_id, run_id).then(lastLines))) ?? "",
    }));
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
    return [
      {
        session_id,
        name,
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
  return { ...findings, sessions: taken.flatMap((sessions) => sessions ?? []) };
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
