/** Tools for the command line only: they take the machine's paths, or as long as they need. */
import * as z from "zod";
import { defineTool, flag } from "../../core/tool.ts";
import { runId, runResult, sessionId } from "./shapes.ts";

export const copyFiles = defineTool({
  name: "cp",
  title: "Copy files",
  description: "Copy a file or a folder out of or into a session's workdir.",
  effect: { destructive: true },
  audit: ({ direction }) => (direction === "in" ? "write" : "export"),
  input: {
    session_id: sessionId,
    direction: z.enum(["in", "out"]),
    workdir_path: z.string(),
    host_path: z.string(),
    force: flag("Replace files that exist."),
  },
  output: {
    destination: z.string(),
    files: z.int(),
    folders: z.int(),
    links: z.int(),
    bytes: z.int(),
    skipped: z.array(z.object({ path: z.string(), reason: z.string() })),
    changed: z.array(z.string()),
    note: z.string().optional(),
  },
  run: async ({ files }, call, { session_id, direction, workdir_path, host_path, force }) => ({
    ...(await files.copy(call, session_id, {
      direction,
      workdirPath: workdir_path,
      hostPath: host_path,
      force,
    })),
  }),
});

export const waitForRun = defineTool({
  name: "wait",
  title: "Wait for a run",
  description: "Answer when a run ends, or with its present state after timeout seconds.",
  effect: { readOnly: true },
  input: { run_id: runId, timeout: z.number().min(0).optional() },
  output: runResult,
  run: ({ runs }, call, input) => runs.awaitEnd(call, input.run_id, input.timeout),
});
