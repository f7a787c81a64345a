import { Refusal } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { waitForRun } from "../../features/sessions/command-tools.ts";
import { type RunResult, remarksOn } from "./exec.ts";
import { EXIT, type JsonOption, printRemarks, UsageError } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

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
