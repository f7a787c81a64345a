/** Runs an export's cells in a sealed session, and compares each with the run that it came from. */
import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Call } from "../../../core/call.ts";
import { Refusal } from "../../../core/errors.ts";
import { newToken, runIdFrom } from "../../../core/ids.ts";
import { KB, literalPattern } from "../../../core/text.ts";
import type { Device } from "../../../device/device.ts";
import type { Sessions } from "../../sessions/sessions.ts";
import { firstCell } from "../setup/first-cell.ts";
import { type Difference, differenceOf } from "./differences.ts";
import type { Document } from "./document.ts";
import { preparation, textOf } from "./ipynb.ts";
import { forPlainPython, showsLessAsScript } from "./magics.ts";
import { asCall } from "./python-script.ts";
import { type CodeStep, isCode, stepsOf } from "./steps.ts";
import { inTempFolder } from "./temp-folder.ts";

const VIEW = { waitMs: 500, mostBytes: KB };
/** A cell gets this many times what it took in the session, and this many seconds more. */
const PATIENCE = { times: 10, seconds: 300 }; // @limit checkPatience

export interface Checked {
  cells: number;
  differences: (Difference & { run_id: string; number: number })[];
}

export async function check(
  call: Call,
  sessions: Sessions,
  device: Device,
  document: Document,
  isScript: boolean,
): Promise<Checked> {
  const { project, interpreter, limits, grants } = document.record;
  const read = [...new Set([...grants.read, ...document.places.granted])];
  const { sessionId } = await sessions.create(call, {
    name: `check of ${document.record.sessionId}`,
    language: "python3",
    throwAway: false,
    projectFiles: false,
    sealedCopyOf: { project, interpreter, limits, grants: { ...grants, read } },
  });
  try {
    return await repeat(call, device, sessionId, document, isScript);
  } finally {
    await sessions.remove(sessionId);
  }
}

async function repeat(
  call: Call,
  device: Device,
  sessionId: string,
  document: Document,
  isScript: boolean,
): Promise<Checked> {
  async function run(code: string, stdin?: string, tookMs = 0) {
    const runId = runIdFrom(sessionId, newToken());
    const timeoutSeconds = Math.min(
      document.record.limits.max_run_seconds,
      PATIENCE.seconds + (PATIENCE.times * tookMs) / 1000,
    );
    const limits = { timeoutSeconds, memoryMb: undefined, cpuSeconds: undefined };
    const request = { runId, language: "python3" as const, code, stdin, restart: false, ...limits };
    let { state } = await device.run(sessionId, request, VIEW);
    while (state === "running" && !call.cancelled.aborted)
      ({ state } = await device.inspectRun(sessionId, runId, VIEW));
    if (call.cancelled.aborted)
      throw new Refusal("conflict", "The check was cancelled.", "The export itself is whole.");
    return runId;
  }

  async function resultOf(runId: string) {
    const [done] = (await device.readHistory(sessionId, { runId, most: 1, withOutputs: true })).runs;
    return { verdict: null, ...done, outputs: done?.outputs ?? [] };
  }

  const { workdir } = await device.startSession(sessionId);
  await bringInputs(call, device, sessionId, document);
  // The sandbox can write only its own workdir, so that is where its scratch copy goes. The worker needs its temp folder.
  const places = { ...document.places, scratch: workdir, session: workdir, writable: ["TMPDIR"] };
  const setup = await resultOf(await run(firstCell(places, document.mentions, document.inputs)));
  if (setup.verdict !== "OK") {
    throw new Refusal(
      "worker_failure",
      `The export's first cell failed in the check: ${setup.outputs.map(textOf).join("").slice(-KB)}`,
      "If the copy is too large for a session, raise SESSIONWELL_DISK_MB. The export itself is written.",
    );
  }
  const inCopy = new RegExp(`${literalPattern(workdir)}/(latest|run-\\w+)`, "g");
  const steps = stepsOf({ ...document, places }).filter(isCode);
  const asPython = isScript ? forPlainPython : (code: string) => code.replace(/^%%script bash/, "%%bash");
  const repeated = new Map<CodeStep, string>();
  for (const [index, step] of steps.entries()) {
    const { stdin, duration_ms } = step.run;
    call.progress?.(`Checking cell ${index + 1} of ${steps.length}`);
    if (preparation(step)) await run(preparation(step));
    const code = step.language === "python3" ? asPython(step.code) : asCall(step);
    repeated.set(step, await run(code, stdin, duration_ms ?? 0));
  }
  // A later cell may update a display, so the outputs are compared once all have run.
  const differences: Checked["differences"] = [];
  for (const [step, runId] of repeated) {
    const { run_id, number } = step.run;
    const now = await resultOf(runId);
    const outputs_dropped = step.run.outputs_dropped || (isScript && showsLessAsScript(step.code));
    const was = { ...step.run, outputs_dropped, outputs: await document.outputsOf(step.run) };
    const difference = differenceOf(step.run, was, now, (text) => text.replace(inCopy, ""));
    if (difference) differences.push({ run_id, number, ...difference });
  }
  return { cells: steps.length, differences };
}

/** The first cell would read these from the session's workdir, which no other sandbox can see. */
async function bringInputs(call: Call, device: Device, sessionId: string, document: Document): Promise<void> {
  const { inputs, packages, record } = document;
  const has = (language: string) => packages.some((one) => one.language === language);
  const paths = [
    ...Object.keys(inputs.files).filter((path) => !inputs.files[path]),
    ...(has("python3") ? [".packages"] : []),
    ...(has("node") ? ["node_modules"] : []),
  ];
  if (paths.length === 0) return;
  const observer = { progress: undefined, cancelled: call.cancelled };
  await inTempFolder(async (folder) => {
    for (const path of paths) {
      const hostPath = join(folder, path);
      await mkdir(dirname(hostPath), { recursive: true });
      await device.copyFiles(
        record.sessionId,
        { direction: "out", workdirPath: path, hostPath, force: false },
        observer,
      );
    }
    await device.copyFiles(
      sessionId,
      { direction: "in", workdirPath: "", hostPath: `${folder}/.`, force: true },
      observer,
    );
  });
}
