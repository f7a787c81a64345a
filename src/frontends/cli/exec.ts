import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { messageOf, Refusal } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import type { Returned } from "../../core/tool.ts";
import { waitForRun } from "../../features/sessions/command-tools.ts";
import { executeCode, runCancel, runInspect } from "../../features/sessions/run-tools.ts";
import type { runResult } from "../../features/sessions/shapes.ts";
import { EXIT, type JsonOption, printRemarks, UsageError } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

const POLL_SECONDS = 0.1;
const PAGE_KB = 1024;

export type RunResult = Returned<typeof runResult>;

interface ExecOptions extends JsonOption {
  session?: string;
  language?: string;
  file?: string;
  timeout?: string;
  stdin?: boolean;
  restart?: boolean;
  background?: boolean;
}

export async function exec(
  settings: Settings,
  argument: string | undefined,
  options: ExecOptions,
): Promise<void> {
  const { language, restart, background, timeout = background ? "0" : "300" } = options;
  if (!(Number(timeout) >= 0)) throw new UsageError("--timeout takes a number of seconds.");
  if (options.session?.trim() === "") throw new UsageError("--session takes a session's id or name.");
  const code = await codeFrom(argument, options);
  const stdin = options.stdin ? await text(process.stdin) : undefined;
  const client = await ToolClient.open(settings);
  const session_id = options.session && (await client.sessionIdOf(options.session));
  const started = await client.ask<RunResult>(executeCode, {
    code,
    stdin,
    session_id,
    language,
    restart,
    timeout,
    background: true,
  });
  const { run_id } = started;
  if (background) {
    console.log(options.json ? JSON.stringify(started) : run_id);
    if (!options.json) printRemarks(remarksOn(started));
    return;
  }
  const cancel = () => client.ask(runCancel, { run_id }).catch(() => {});
  // The first Ctrl-C interrupts the code, and a second one leaves. A closed pipe ends it as it would a script.
  process.once("SIGINT", cancel);
  process.stdout.removeAllListeners("error").on("error", () => cancel().then(() => process.exit()));

  const run = await (options.json ? awaitEnd : showOutput)(client, run_id);
  if (options.json) console.log(JSON.stringify(run));
  else printRemarks(remarksOn(run));
  if (!run.ok) process.exitCode = EXIT.failure;
}

async function codeFrom(argument: string | undefined, { file, stdin }: ExecOptions): Promise<string> {
  if (argument !== undefined && file !== undefined)
    throw new UsageError("Give the code or --file, not both.");
  if (argument !== undefined && argument !== "-") return argument;
  if (file === undefined && (stdin || process.stdin.isTTY)) throw new UsageError("Give the code, or --file.");
  try {
    return file === undefined ? await text(process.stdin) : readFileSync(file, "utf8");
  } catch (error) {
    throw new UsageError(messageOf(error));
  }
}

export async function awaitEnd(client: ToolClient, run_id: string): Promise<RunResult> {
  for (;;) {
    const run = await client.ask<RunResult>(runInspect, { run_id, wait: 30, max_output_kb: PAGE_KB });
    if (run.state === "finished") return run;
  }
}

export async function showOutput(client: ToolClient, run_id: string): Promise<RunResult> {
  let hadResult = false;
  for (let offset = 0; ; ) {
    const run = await client.ask<RunResult>(runInspect, {
      run_id,
      offset,
      wait: POLL_SECONDS,
      max_output_kb: PAGE_KB,
    });
    process.stdout.write(run.stdout + (run.result ?? ""));
    process.stderr.write(run.stderr);
    hadResult ||= run.result !== undefined;
    if (run.next_offset !== undefined) {
      offset = run.next_offset;
      continue;
    }
    if (hadResult) process.stdout.write("\n");
    return run;
  }
}

export function remarksOn({
  meanwhile,
  note,
  recovered,
  blocked,
  verdict,
  stale_modules,
  artifacts_created = [],
}: RunResult): string[] {
  return [
    ...(meanwhile ? [meanwhile] : []),
    ...(note ? [note] : []),
    ...(recovered
      ? [recovered.why, ...recovered.skipped_variables.map(({ name, reason }) => `Lost ${name}: ${reason}`)]
      : []),
    ...(recovered && recovered.lost_run_count + recovered.skipped_variables.length > 0
      ? ["`sessionwell history SESSION` has the code of every run, and marks the lost ones."]
      : []),
    ...(stale_modules
      ? [`Changed since they were imported: ${stale_modules.join(", ")}. --restart loads them anew.`]
      : []),
    ...(blocked ? [`Blocked by ${blocked.what}. ${blocked.remedy}`] : []),
    ...(verdict === "CANCELLED" ? ["Cancelled."] : []),
    ...artifacts_created.map(({ path }) => `Written in the workdir: ${path}`),
  ];
}

export async function wait(
  settings: Settings,
  run_id: string,
  { timeout, json }: JsonOption & { timeout?: string },
): Promise<void> {
  if (timeout !== undefined && !/^\d*\.?\d+$/.test(timeout))
    throw new UsageError("--timeout takes a number of seconds.");
  const client = await ToolClient.open(settings);
  const run = await client.ask<RunResult>(waitForRun, { run_id, timeout });
  if (run.state === "running") {
    throw new Refusal(
      "timeout",
      `The run has not ended after ${timeout} s, and goes on.`,
      `Wait again with: sessionwell wait ${run.run_id}`,
    );
  }
  if (!run.ok) process.exitCode = EXIT.failure;
  if (json) return console.log(JSON.stringify(run));
  process.stdout.write(run.stdout + (run.result === undefined ? "" : `${run.result}\n`));
  process.stderr.write(run.stderr);
  const seconds = ((run.duration_ms ?? 0) / 1000).toFixed(1);
  const outcome = `The run ended with ${run.verdict} and exit code ${run.exit_code}, after ${seconds} s.`;
  printRemarks([...remarksOn(run), outcome]);
}
