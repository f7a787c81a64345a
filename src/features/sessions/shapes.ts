import * as z from "zod";
import { nextCursor } from "../../core/paging.ts";
import { SANDBOX_NAMES } from "../../core/settings/settings.ts";
import { id } from "../../core/tool.ts";
import { PROMISES, VERDICTS } from "../../device/device.ts";
import { usualName } from "../../workers/languages.ts";

export const sessionId = id("From session_start or session_list.");
export const languageName = z.string().trim().min(1).overwrite(usualName);
export const runId = id("From execute_code, install_package or session_inspect.");

export const oneLine = z
  .string()
  .trim()
  .min(1)
  .max(200) // @limit nameCharacters
  .refine((text) => !/\p{Cc}/u.test(text), "it must be one line");
export const skippedVariables = z.array(
  z.object({ name: z.string(), reason: z.string(), runs: z.array(z.string()).optional() }),
);

const sessionState = z.enum(["idle", "busy", "hibernated"]);
export const runState = z.enum(["running", "finished"]);
const verdict = z.enum(VERDICTS);

export const started = {
  session_id: z.string(),
  workspace_id: z.string(),
  name: z.string().nullable(),
  language: z.string(),
  stateful: z.boolean(),
  workdir: z.string(),
  sandbox: z.enum(SANDBOX_NAMES),
  confined: z.boolean(),
  unenforced: z.array(z.enum(PROMISES)).describe("What this sandbox does not enforce."),
  project: z.string().nullable(),
  interpreter: z.string(),
  interpreter_version: z.string(),
  limits: z.object({
    memory_mb: z.number(),
    disk_mb: z.number(),
    processes: z.number(),
    output_mb: z.number(),
    max_run_seconds: z.number(),
  }),
  grants: z
    .object({
      read: z.array(z.string()),
      write: z.array(z.string()),
      network: z.boolean(),
      net: z.array(z.string()),
      env: z.array(z.string()),
      gpu: z.boolean(),
    })
    .describe(
      "What code may read, write and reach besides its workdir, temp folder and interpreter, and the names of the variables that it gets.",
    ),
  program_folders: z.array(z.string()).optional().describe("Readable too: its interpreter and toolchains."),
  note: z.string().optional().describe("A GPU that is hidden, or a grant or project that has no effect."),
};

export const listed = {
  sessions: z.array(
    z.object({
      session_id: z.string(),
      name: z.string().nullable(),
      language: z.string(),
      stateful: z.boolean(),
      alive: z.boolean(),
      state: sessionState,
      workdir: z.string(),
      project: z.string().nullable(),
      mine: z.boolean(),
      forked_from: z.string().nullable().describe("The snapshot that it began as."),
      last_used_at: z.string(),
      workspace_id: z.string(),
      device: z.string().nullable().optional().describe("In a cluster: where it is. Null once hibernated."),
      note: z.string().optional().describe("In a cluster: what went with a lost device."),
    }),
  ),
  next_cursor: nextCursor,
  languages: z.array(z.string()),
};

export const inspected = {
  session_id: z.string(),
  state: sessionState,
  variables: z.array(
    z.object({
      name: z.string(),
      type: z.string(),
      language: z.string().optional(),
      value: z.string().optional(),
      dtype: z.string().optional(),
      columns: z.array(z.string()).optional(),
      same_columns_as: z.string().optional(),
      size: z.int().optional(),
      shape: z.array(z.int()).optional(),
      bytes: z.int().optional(),
    }),
  ),
  runs: z
    .array(
      z.object({
        run_id: z.string(),
        language: z.string(),
        code: z.string(),
        state: runState,
        verdict: verdict.nullable(),
        submitted_at: z.string(),
        duration_ms: z.number().nullable(),
      }),
    )
    .describe("The last three and any unfinished, or with full the last ten. Newest first."),
  packages: z
    .array(z.object({ name: z.string(), version: z.string(), language: z.string().optional() }))
    .describe(
      "The session's own first, with their language, then the Python interpreter's main libraries, or with full all its packages.",
    ),
  memory_mb: z.number().nullable().describe("Null where it cannot be measured."),
  disk_mb: z.number().describe("The workdir and the temp folder."),
  checkpoint_at: z.string().nullable().describe("When the variables were last saved for recovery."),
  checkpoint_mb: z.number(),
  private_changes: z.int().optional(),
  note: z.string().optional().describe("What is left out or may be out of date."),
};

export const stakes = {
  is_busy: z.boolean(),
  variable_count: z.int(),
  disk_bytes: z.number(),
  private_changes: z.int().nullable().describe("Null where they could not be counted."),
  unkept_changes: z.int().describe("Those that the diff leaves out, and so no patch keeps."),
  snapshot_count: z.int(),
};

export const stopped = {
  session_id: z.string(),
  deleted: z.boolean(),
  snapshots_deleted: z.int(),
  patch: z.string().optional(),
  note: z.string().optional(),
};

export const runResult = {
  run_id: z.string(),
  state: runState,
  verdict: verdict.optional().describe("Once finished: OK, an error, or the time, memory or output limit."),
  stdout: z.string(),
  stderr: z.string().describe("With the traceback."),
  exit_code: z.int().optional(),
  duration_ms: z.number().optional(),
  stale_modules: z
    .array(z.string())
    .optional()
    .describe("Imported files that have changed since. Import or reload them, or pass restart."),
  compile_error: z.boolean().optional().describe("The program did not compile, so nothing ran."),
  result: z.string().optional().describe("The last expression, as text."),
  output_truncated: z.boolean().optional().describe("run_inspect reads the whole output by offset."),
  next_offset: z.int().optional().describe("Pass as offset to read on."),
  seconds_left: z.number().optional().describe("Until the timeout."),
  progress_bar: z.string().optional().describe("With offset: a line that is still being redrawn."),
  queued: z.boolean().optional().describe("It waits for an earlier run of the session."),
  artifacts_created: z
    .array(z.object({ path: z.string(), size: z.int() }))
    .optional()
    .describe("Up to 20 new files."),
  artifacts_omitted: z.int().optional().describe("How many more there are."),
  unenforced: z.array(z.string()).optional().describe("Limits that this call asked for and did not get."),
  recovered: z
    .object({
      language: z.string(),
      why: z.string(),
      checkpoint_at: z.string().nullable(),
      lost_runs: z.array(z.string()),
      lost_run_count: z.int(),
      skipped_variables: skippedVariables,
      history: z.string().optional().describe("Where the code is, to make again what was lost."),
    })
    .optional()
    .describe("Once, after a worker was replaced. lost_runs names the last 20."),
  meanwhile: z
    .string()
    .optional()
    .describe(
      "Once, after someone else rolled the session back, restarted it, was told of a loss in it, or ran a cell on the page.",
    ),
  blocked: z
    .object({ what: z.string(), remedy: z.string() })
    .optional()
    .describe(
      "The limit that ended the run, or the path, host or variable that it was refused. The remedy is for the person.",
    ),
  throw_away: z
    .boolean()
    .optional()
    .describe("No session_id was given, so the variables and files are gone."),
  installed: z
    .array(z.object({ name: z.string(), version: z.string(), replaced: z.string().optional() }))
    .optional()
    .describe("By install_package. replaced is the version that was there before."),
  note: z.string().optional().describe("What an install left undone, or that checkpoints are failing."),
};

export const installResult = z.object(runResult).pick({
  run_id: true,
  state: true,
  verdict: true,
  installed: true,
  note: true,
  stdout: true,
  stderr: true,
  exit_code: true,
  duration_ms: true,
  output_truncated: true,
  next_offset: true,
  seconds_left: true,
  queued: true,
  recovered: true,
  blocked: true,
}).shape;
