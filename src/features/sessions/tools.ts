import * as z from "zod";
import { pagingInput } from "../../core/paging.ts";
import { defineTool, flag } from "../../core/tool.ts";
import { DEFAULT_LANGUAGE } from "../../workers/languages.ts";
import { inspected, languageName, listed, oneLine, sessionId, stakes, started, stopped } from "./shapes.ts";

export const sessionStart = defineTool({
  name: "session_start",
  title: "Start a code session",
  description:
    "Start a sandboxed session whose variables and files last from one execute_code call to the next, and through timeouts, restarts and crashes. " +
    "Use it for work of several steps; for one snippet call execute_code without a session, and for earlier work use session_list. " +
    "One session runs every language. Its workdir ($PROJECT) is a private, writable copy of the project, kept up to date. Code writes only there and has no network, unless granted more. " +
    "The session hibernates when idle, and is kept until session_stop. Returns session_id, workdir, the sandbox, what it leaves unenforced, limits and grants.",
  effect: {},
  takesWorkspace: true,
  audit: "start",
  changes: "sessions",
  input: {
    language: languageName
      .default(DEFAULT_LANGUAGE)
      .describe(
        "For runs that name none: python3 (the default), node, typescript, bash, or another that session_list names.",
      ),
    name: oneLine.optional().describe("A label, up to 200 characters."),
    project_files: z.boolean().optional().describe("false gives an empty workdir."),
  },
  output: started,
  run: ({ sessions }, call, input) => sessions.start(call, input),
});

export const sessionList = defineTool({
  name: "session_list",
  title: "List code sessions",
  description:
    "List the code sessions, newest first, those of earlier chats too. " +
    "Use it to find a session_id before starting a new session; for one session's variables use session_inspect. It wakes and changes nothing. " +
    "Returns each session's name, state and project, whether this conversation holds it (mine), and the languages available.",
  effect: { readOnly: true },
  takesWorkspace: true,
  input: pagingInput,
  output: listed,
  run: ({ sessions }, call, input) => sessions.list(call, input),
});

export const sessionInspect = defineTool({
  name: "session_inspect",
  title: "Inspect a code session",
  description:
    "Show what a code session holds. " +
    "Use it on returning to a session, before loading data again; for a run's output use run_inspect, and for files session_files. " +
    "It interrupts nothing: a busy session gives its variables as last seen. " +
    "Returns its variables with short values, shapes and frames' columns, its last three runs, main packages, and memory and disk use.",
  effect: { readOnly: true },
  input: { session_id: sessionId, full: flag("Every package, more variables and columns, and ten runs.") },
  output: inspected,
  run: ({ sessions }, call, input) =>
    sessions.withLoss(call, input.session_id, sessions.inspect(call, input)),
});

export const sessionStop = defineTool({
  name: "session_stop",
  title: "Stop a code session",
  description:
    "Delete a code session for good: it kills its processes and removes its variables, workdir, run output and, unless keep_snapshots, its snapshots. The project and forks are untouched, and private changes are kept as a patch for 7 days. " +
    "Use it only when the person no longer needs the work, not to tidy up: idle sessions hibernate. To interrupt code use run_cancel, and for fresh variables execute_code with restart. " +
    "Returns snapshots_deleted, and deleted (false for a repeat or an unknown id).",
  effect: { destructive: true, idempotent: true },
  audit: "stop",
  clearsUp: true,
  changes: "sessions",
  input: { session_id: sessionId, keep_snapshots: flag("Leave its snapshots, to restore later.") },
  output: stopped,
  run: ({ sessions }, call, input) => sessions.stop(call, input),
});

export const sessionTools = [sessionStart, sessionList, sessionInspect, sessionStop];

// Only the page calls the tools below.

export const sessionSearch = defineTool({
  name: "session_search",
  title: "Search the code sessions",
  description: "List the sessions that have every word in their name, id, project or language.",
  effect: { readOnly: true },
  input: { query: z.string().trim().optional(), ...pagingInput },
  output: listed,
  run: ({ sessions }, call, input) => sessions.list(call, input),
});

export const sessionStakes = defineTool({
  name: "session_stakes",
  title: "Say what a stop would cost",
  description: "Count what stopping a session would end or delete.",
  effect: { readOnly: true },
  input: { session_id: sessionId },
  output: stakes,
  run: ({ sessions }, call, input) => sessions.stakes(call, input.session_id),
});
