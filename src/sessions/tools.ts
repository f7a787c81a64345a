import * as z from "zod";
import { pagingInput } from "../core/paging.ts";
import { defineTool, flag } from "../core/tool.ts";
import { DEFAULT_LANGUAGE } from "../workers/languages.ts";
import { inspected, languageName, listed, sessionId, started } from "./shapes.ts";

export const sessionStart = defineTool({
  name: "session_start",
  title: "Start a code session",
  description:
    "Start a sandboxed session whose variables and files last from one execute_code call to the next, and through timeouts and server restarts. " +
    "Use it for work of more than one step; for a single snippet call execute_code without a session, and to go on with earlier work use session_list. " +
    "Code can read the project at $PROJECT, write only its own workdir, and has no network unless the person granted more. " +
    "The session is kept until session_stop. Returns session_id, workdir, the sandbox, what it leaves unenforced, limits and grants.",
  effect: {},
  takesWorkspace: true,
  input: {
    language: languageName.default(DEFAULT_LANGUAGE).describe("python3, the default."),
    name: z
      .string()
      .trim()
      .min(1)
      .max(200)
      .refine((name) => !/\p{Cc}/u.test(name), "it must be one line")
      .optional()
      .describe("A label to find it by later, up to 200 characters."),
  },
  output: started,
  run: ({ sessions }, call, input) => sessions.start(call, input),
});

export const sessionList = defineTool({
  name: "session_list",
  title: "List code sessions",
  description:
    "List the code sessions that exist, newest first, those of earlier chats too. " +
    "Use it to find a session_id before starting a new session; for one session's variables use session_inspect. It wakes and changes nothing. " +
    "Returns each session's name, state, workdir, project, last use and whether this conversation holds it (mine), and the languages available. " +
    "Pass next_cursor as cursor for the next page.",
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
    "Show what a code session holds: its variables with type and size or shape, its last ten runs, importable packages, and memory and disk use. " +
    "Use it on returning to a session, before loading data again; for a run's output use run_inspect, and for files session_files. " +
    "It shows no values and interrupts nothing: a busy session gives its variables as last seen.",
  effect: { readOnly: true },
  input: { session_id: sessionId },
  output: inspected,
  run: ({ sessions }, call, input) => sessions.inspect(call, input.session_id),
});

export const sessionStop = defineTool({
  name: "session_stop",
  title: "Stop a code session",
  description:
    "Delete a code session for good: it kills the session's processes and removes its variables, workdir and run output. The project and other sessions are untouched. " +
    "Use it only when the person no longer needs the work, and not to tidy up. To interrupt code use run_cancel, and for fresh variables execute_code with restart. " +
    "Returns deleted, which is false for a repeat or an unknown session_id.",
  effect: { destructive: true, idempotent: true },
  input: { session_id: sessionId, keep_snapshots: flag("Leave the session's snapshots, if it has any.") },
  output: { session_id: z.string(), deleted: z.boolean(), snapshots_deleted: z.int() },
  run: async ({ sessions }, call, input) => ({
    ...(await sessions.stop(call, input.session_id)),
    snapshots_deleted: 0,
  }),
});

export const sessionTools = [sessionStart, sessionList, sessionInspect, sessionStop];
