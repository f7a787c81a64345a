import * as z from "zod";
import type { Call } from "../../core/call.ts";
import { MB } from "../../core/text.ts";
import { defineTool, flag, id } from "../../core/tool.ts";
import { installResult, languageName, runId, runResult, runState, sessionId } from "./shapes.ts";

const DEFAULT_TIMEOUT_SECONDS = 300; // @limit timeoutSeconds

const limit = (description: string) => z.number().min(0).optional().describe(description);
const maxOutputKb = limit("KB of output in the reply: 8 by default, at most 1024.");

export const executeInput = {
  code: z
    .string()
    .max(4 * MB) // @limit codeCharacters
    .describe("A cell or a whole program, up to 4 MB."),
  language: languageName.optional().describe("Absent: the session's, else python3."),
  session_id: id("From session_start. Absent: a throw-away sandbox that keeps nothing.").optional(),
  stdin: z
    .string()
    .max(8 * MB) // @limit stdinCharacters
    .optional()
    .describe("The code's standard input."),
  timeout: limit("Seconds. Default: 300, or with background the session's max_run_seconds."),
  background: flag("Return at once; the run goes on."),
  restart: flag("Restart this language's interpreter first: files and packages stay, variables go."),
  max_output_kb: maxOutputKb,
  max_memory_mb: limit("Tightens the session's memory limit for this run."),
  max_cpu: limit("CPU seconds for this run."),
  ask_access: z
    .string()
    .trim()
    .min(1)
    .max(1000) // @limit accessCharacters
    .optional()
    .describe(
      "First ask the person for a grant that blocked named, as in: read /data. Runs only on their yes.",
    ),
};

export const inspectRunInput = {
  run_id: runId,
  wait: z
    .number()
    .min(0)
    .default(0)
    .describe("Seconds to wait for the run to finish: 0 by default, at most 40."),
  offset: z
    .int()
    .min(0)
    .optional()
    .describe("0 or an earlier next_offset. Absent: the output's start and end."),
  max_output_kb: maxOutputKb,
};

export const executeCode = defineTool({
  name: "execute_code",
  title: "Run code in a sandbox",
  description:
    "Run code in a sandbox. python3, node, typescript and bash keep state like notebook cells; all but bash show the last expression and allow top-level await. Python takes IPython's magics. Figures come back as images, and interactive charts as HTML files. " +
    "c, cpp, rust, go, java, ruby, perl, php, lua and r run as whole programs, where installed. A session's languages share its files and loopback. Start a web server with &, and wait until it answers: note then has the person's link. " +
    "Use it with a session_id from session_start to keep variables and files; without one nothing is kept. For a missing module use install_package. " +
    "Code starts in its workdir, a private copy of the project: use relative paths, and build, test and commit there. It writes only there, and has no network, unless granted. " +
    'A timeout (300 s by default) interrupts the code and keeps the variables. After 40 s, or at once with background, the answer is state "running": follow it with run_inspect. ' +
    "Returns run_id, verdict (OK, RTE error, TLE time, MLE memory, OLE output or disk, CANCELLED), stdout, stderr with any traceback, result and artifacts_created. Output over 8 KB keeps its start and end; run_inspect has the rest. " +
    "Act on these when they come: blocked (a limit or the sandbox stopped it: give the person its remedy), recovered (variables went back to a checkpoint: see lost_runs and skipped_variables), meanwhile (someone else changed the session), stale_modules (imported files have changed: import them again, in Python by reload).",
  effect: { destructive: true, openWorld: true },
  takesWorkspace: true,
  audit: "run",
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
  run({ runs, access }, call, input) {
    const execute = (granted: Call) => runs.execute(granted, input);
    return input.ask_access ? access.with(call, input.ask_access, input.session_id, execute) : execute(call);
  },
  replay: ({ runs }, call, input, first) => runs.replay(call, input, first),
  notices: async ({ advisor }, call, { code }, run) => (await advisor?.afterRun(call, code, run)) ?? {},
});

export const runInspect = defineTool({
  name: "run_inspect",
  title: "Read a run's state and output",
  description:
    "Read the state and output of a run that execute_code or install_package started, while it goes on or afterwards. " +
    "Use it to wait for a running one (wait, up to 40 s a call) or to read output that was truncated: start at offset 0 and pass each next_offset until none comes. " +
    "For a long run, `sessionwell wait RUN_ID` in a shell outside the sandbox exits when it ends. " +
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
    "Safe to repeat. Returns state, and cancelled (false if the run had already ended).",
  effect: { destructive: true, idempotent: true },
  audit: "cancel",
  clearsUp: true,
  input: { run_id: runId },
  output: { run_id: z.string(), cancelled: z.boolean(), state: runState, note: z.string().optional() },
  run: ({ runs }, call, input) => runs.cancel(call, input.run_id),
});

export const runTools = [executeCode, runInspect, runCancel];

const packageName = z.string().trim().min(1).max(300); // @limit packageCharacters

export const installInput = {
  language: languageName.describe("python3 for pip; node or typescript for npm."),
  package: packageName.optional().describe("One registry name; name[extra] and @scope/name work."),
  packages: z
    .array(packageName)
    .max(100) // @limit packagesAtOnce
    .optional()
    .describe("Several, all or none: a>=2 or b@2."),
  session_id: sessionId,
  version: z
    .string()
    .trim()
    .max(100) // @limit versionCharacters
    .optional()
    .describe("Of package: exact, a range, or latest to upgrade."),
};

export const installPackage = defineTool({
  name: "install_package",
  title: "Install a package",
  description:
    "Install Python or npm packages with their dependencies into one session, from the person's registry. " +
    "Use it when an import fails, since pip and npm in execute_code have no network; session_inspect lists what is there. " +
    "It writes only the workdir, needs no restart, and snapshots keep it. It takes no URL, path or flag, and runs none of the package's code, so Python packages need a wheel. " +
    'Returns installed (name, version, and any version replaced) and a note. After 40 s the answer is state "running": follow its run_id with run_inspect.',
  effect: { destructive: true, idempotent: true, openWorld: true },
  audit: "install",
  input: installInput,
  output: installResult,
  run: ({ runs }, call, input) => runs.install(call, input),
  replay: ({ runs }, call, _input, first) => runs.replay(call, { background: false }, first),
});

export const packageTools = [installPackage];
