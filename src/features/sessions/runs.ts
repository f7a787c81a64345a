import type { Call } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { runIdFrom, sessionOfRun } from "../../core/ids.ts";
import { KB, REPLY_CHARACTERS, sentences, shorten } from "../../core/text.ts";
import type { Parsed, Returned } from "../../core/tool.ts";
import type { Actor, Cancelled, Device, RunReport, RunView } from "../../device/device.ts";
import { noSuchRun } from "../../device/missing.ts";
import { DEFAULT_LANGUAGE, type Language, languageNamed } from "../../workers/languages.ts";
import { wantedPackages } from "./package-names.ts";
import type { executeInput, inspectRunInput, installInput } from "./run-tools.ts";
import type { Sessions } from "./sessions.ts";
import type { runResult } from "./shapes.ts";
import type { SessionRow } from "./store.ts";

const OUTPUT_KB = { usual: 8, least: 0.1, most: 1024 }; // @limit replyKb
const PROGRESS_EVERY_MS = 1000;
const LONGEST_WAIT_MS = 3_600_000;
const HISTORY_HINT = "session_history has every run's code; with variable, the runs that made one.";

type ExecuteInput = Parsed<typeof executeInput>;
type RunResult = Returned<typeof runResult>;

declare module "../../core/tool.ts" {
  interface Services {
    runs: Runs;
  }
}

export class Runs {
  constructor(
    private readonly sessions: Sessions,
    private readonly device: Device,
  ) {}

  async execute(call: Call, input: ExecuteInput): Promise<RunResult> {
    const { sessionId, workspaceId, language, by } = await this.placeFor(call, input);
    const request = {
      runId: runIdFrom(sessionId, call.token),
      language,
      code: input.code,
      stdin: input.stdin,
      timeoutSeconds: input.timeout,
      restart: input.restart,
      memoryMb: input.max_memory_mb,
      cpuSeconds: input.max_cpu,
      by,
    };
    await call.willChange(workspaceId, request.runId, sessionId);
    requireWanted(call);
    // A person on the page must not use up what the agent has yet to hear.
    const view = { ...viewOf(input.background ? 0 : call.msLeft(), input), isPeek: call.via === "page" };
    const run = await this.cancellable(call, request.runId, () =>
      this.follow(call, sessionId, view, (slice) => this.device.run(sessionId, request, slice)),
    );
    // With no session_start, nothing has yet said that there is no project.
    if (input.session_id || run.verdict !== "RTE") return run;
    return { ...run, note: sentences(run.note, this.sessions.noteOnProject()) };
  }

  async install(call: Call, input: Parsed<typeof installInput>): Promise<RunResult> {
    const wanted = wantedPackages(input);
    const session = await this.sessions.use(call, input.session_id);
    const { session_id, workspace_id } = session;
    const runId = runIdFrom(session_id, call.token);
    const named = [input.package, input.version, ...(input.packages ?? [])].filter(Boolean);
    await call.willChange(workspace_id, session_id, named.join(" "));
    requireWanted(call);
    return this.cancellable(call, runId, () =>
      this.follow(call, session_id, viewOf(call.msLeft(), {}), (slice) =>
        this.device.install(session_id, runId, wanted, slice, this.sessions.actorOf(call, session)),
      ),
    );
  }

  /** A replayed run gives its present state, or its first result once it has been deleted. */
  replay(
    call: Call,
    { background, max_output_kb }: Pick<ExecuteInput, "background" | "max_output_kb">,
    first: RunResult,
  ): Promise<RunResult> {
    const { run_id } = first;
    const wait = background ? 0 : Number.POSITIVE_INFINITY;
    return this.cancellable(call, run_id, () => this.inspect(call, { run_id, wait, max_output_kb })).catch(
      (error) => {
        if (error instanceof Refusal && error.code === "not_found") return first;
        throw error;
      },
    );
  }

  async inspect(call: Call, input: Parsed<typeof inspectRunInput>): Promise<RunResult> {
    const { session_id: sessionId } = await this.sessionOf(call, input.run_id);
    const view = {
      ...viewOf(Math.min(input.wait * 1000, call.msLeft()), input),
      isPeek: call.via === "page",
    };
    return this.follow(call, sessionId, view, (slice) =>
      this.device.inspectRun(sessionId, input.run_id, slice),
    );
  }

  /** Waits for a command, which may take longer than a call. The model still gets `recovered` afterwards. */
  async awaitEnd(call: Call, runId: string, seconds = Number.POSITIVE_INFINITY): Promise<RunResult> {
    const { session_id: sessionId } = await this.sessionOf(call, runId);
    for (let msLeft = seconds * 1000; ; msLeft -= LONGEST_WAIT_MS) {
      const view = { ...viewOf(Math.min(msLeft, LONGEST_WAIT_MS), {}), isPeek: true };
      const run = await this.follow(call, sessionId, view, () =>
        this.device.inspectRun(sessionId, runId, view),
      );
      if (run.state === "finished" || msLeft <= LONGEST_WAIT_MS) return run;
    }
  }

  async cancel(call: Call, runId: string): Promise<{ run_id: string } & Cancelled> {
    const { session_id, workspace_id } = await this.sessionOf(call, runId);
    await call.willChange(workspace_id, runId, session_id, "cancel");
    return { run_id: runId, ...(await this.device.cancelRun(session_id, runId)) };
  }

  private async cancellable(call: Call, runId: string, wait: () => Promise<RunResult>): Promise<RunResult> {
    const cancel = () => void this.cancel(call, runId).catch(() => {});
    call.cancelled.addEventListener("abort", cancel);
    try {
      return await wait();
    } finally {
      call.cancelled.removeEventListener("abort", cancel);
    }
  }

  private async placeFor(
    call: Call,
    input: ExecuteInput,
  ): Promise<{ sessionId: string; workspaceId: string; language: Language; by?: Actor }> {
    if (input.session_id) {
      const session = await this.sessions.use(call, input.session_id);
      return {
        sessionId: session.session_id,
        workspaceId: session.workspace_id,
        language: languageNamed(input.language ?? session.language),
        by: this.sessions.actorOf(call, session),
      };
    }
    const language = languageNamed(input.language ?? DEFAULT_LANGUAGE);
    const { sessionId, owner } = await this.sessions.create(call, { name: null, language, throwAway: true });
    return { sessionId, workspaceId: owner.workspaceId, language };
  }

  private async sessionOf(call: Call, runId: string): Promise<SessionRow> {
    const sessionId = sessionOfRun(runId);
    const session = sessionId && (await this.sessions.visible(call, sessionId));
    if (!session) throw noSuchRun(runId);
    return session;
  }

  /** Waits in slices where the caller wants to hear of progress between them. */
  private async follow(
    call: Call,
    sessionId: string,
    view: RunView,
    firstLook: (slice: RunView) => Promise<RunReport>,
  ): Promise<RunResult> {
    const until = performance.now() + view.waitMs;
    const msLeft = () => Math.max(0, until - performance.now());
    const slice = () => ({
      ...view,
      waitMs: call.progress ? Math.min(PROGRESS_EVERY_MS, msLeft()) : msLeft(),
    });
    let report = await firstLook(slice());
    while (report.state === "running" && call.progress && msLeft() > 0 && !call.cancelled.aborted) {
      call.progress(progressOf(report));
      report = await this.device.inspectRun(sessionId, report.run_id, slice());
    }
    const { pictures = [], ...result } = report;
    pictures.forEach(call.attach);
    const recovered = report.recovered && { ...report.recovered, history: HISTORY_HINT };
    return { ok: report.state === "running" || report.verdict === "OK", ...result, recovered };
  }
}

function requireWanted(call: Call): void {
  if (call.cancelled.aborted)
    throw new Refusal("conflict", "The call was cancelled before its code ran.", "Call again to run it.");
}

function viewOf(waitMs: number, input: { offset?: number; max_output_kb?: number }): RunView {
  const kb = Math.min(OUTPUT_KB.most, Math.max(OUTPUT_KB.least, input.max_output_kb || OUTPUT_KB.usual));
  return {
    waitMs,
    offset: input.offset,
    mostBytes: Math.floor(kb * KB),
    mostCharacters: input.max_output_kb ? undefined : REPLY_CHARACTERS,
  };
}

function progressOf({ queued, stdout, stderr }: RunReport): string {
  if (queued) return "Waiting for an earlier run";
  const lastLine = (text: string) => text.trimEnd().split("\n").at(-1);
  return shorten(lastLine(stdout) || lastLine(stderr) || "Running", 200);
}
