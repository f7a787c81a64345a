import * as z from "zod";
import { MB } from "../core/text.ts";
import { defineTool, flag, id } from "../core/tool.ts";
import { languageName, runId, runResult, runState } from "./shapes.ts";

const DEFAULT_TIMEOUT_SECONDS = 300;

const limit = (description: string) => z.number().min(0).optional().describe(description);
const maxOutputKb = limit("Text in the reply: 8 by default, at most 1024.");

export const executeInput = {
  code: z
    .string()
    .max(4 * MB)
    .describe("The cell to run."),
  language: languageName.optional().describe("The session's, else python3."),
  session_id: id("From session_start. Absent: a throw-away sandbox that keeps nothing.").optional(),
  stdin: z
    .string()
    .max(8 * MB)
    .optional()
    .describe("What the code reads as standard input."),
  timeout: limit("Seconds: 300, or in the background the session's most."),
  background: flag("Return at once and let the run go on."),
  restart: flag("Use a new worker for this language: files and packages stay, variables go."),
  max_output_kb: maxOutputKb,
  max_memory_mb: limit("Tightens the session's memory limit for this run."),
  max_cpu: limit("CPU seconds for this run."),
};

export const inspectRunInput = {
  run_id: runId,
  wait: z.number().min(0).default(0).describe("Seconds to wait for the run to finish, at most 40."),
  offset: z
    .int()
    .min(0)
    .optional()
    .describe("0 or an earlier next_offset. Absent: the output's start and end."),
  max_output_kb: maxOutputKb,
};

export const executeCode = defineTool({
  name: "execute_code",
  title: "Run code",
  description:
    "Run code in a sandbox. python3, node, typescript and bash keep state like notebook cells: the last expression is shown, top-level await works, and matplotlib figures come back as images. " +
    "c, cpp, rust, go, java, ruby, perl, php, lua and r run as whole programs, where installed. A session's languages share its files and loopback. " +
    "Pass session_id to keep variables and files; without it nothing is kept. To only move a file, use session_read_file or session_write_file. " +
    "Code reads the project at $PROJECT, writes only its workdir, and has no network unless granted. " +
    'A timeout (300 s by default) interrupts the code and keeps the variables. After 40 s, or at once with background, the answer is state "running": follow it with run_inspect. ' +
    "Returns run_id, verdict (OK, RTE error, TLE time, MLE memory, OLE output or disk, CANCELLED), stdout, stderr, result and new files. Output over 8 KB keeps its start and end.",
  effect: { destructive: true, openWorld: true },
  takesWorkspace: true,
  input: executeInput,
  output: runResult,
  // A limit of 0 means that none was given.
  withDefaults: (input) => ({
    ...input,
    timeout: input.timeout || (input.background ? undefined : DEFAULT_TIMEOUT_SECONDS),
    stdin: input.stdin || undefined,
    max_output_kb: input.max_output_kb || undefined,
    max_memory_mb: input.max_memory_mb ? Math.ceil(input.max_memory_mb) : undefined,
    max_cpu: input.max_cpu || undefined,
  }),
  run: ({ runs }, call, input) => runs.execute(call, input),
  replay: ({ runs }, call, input, first) => runs.replay(call, input, first),
});

export const runInspect = defineTool({
  name: "run_inspect",
  title: "Read a run's state and output",
  description:
    "Read the state and output of a run that execute_code or install_package started, while it goes on or afterwards. " +
    "Use it to wait for a running one (wait, up to 40 s a call) or to read output that was truncated: start at offset 0 and pass each next_offset until none comes. " +
    "In a shell, `sessionwell wait RUN_ID` exits when it ends. " +
    "It never affects the run; to stop it use run_cancel. Returns what execute_code does, and while running the output so far, next_offset and seconds_left.",
  effect: { readOnly: true },
  input: inspectRunInput,
  output: runResult,
  run: ({ runs }, call, input) => runs.inspect(call, input),
});

export const runCancel = defineTool({
  name: "run_cancel",
  title: "Cancel a run",
  description:
    "Interrupt a running or queued run, as Ctrl-C would, keeping the session's variables, files and the output so far. " +
    "Use it for a run that is stuck or no longer wanted; to delete the whole session use session_stop. " +
    "Code that ignores the interrupt for 3 s is killed, and the next run reports what that cost in `recovered`. " +
    "Safe to repeat. Returns state, and cancelled, which is false if the run had ended by itself.",
  effect: { destructive: true, idempotent: true },
  input: { run_id: runId },
  output: { run_id: z.string(), cancelled: z.boolean(), state: runState },
  run: ({ runs }, call, input) => runs.cancel(call, input.run_id),
});

export const runTools = [executeCode, runInspect, runCancel];
