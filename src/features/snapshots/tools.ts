import * as z from "zod";
import { Refusal } from "../../core/errors.ts";
import { defineTool, id } from "../../core/tool.ts";
import { deleted, listed, restored, saved, snapshotInput, tree } from "./shapes.ts";
import { withoutSetup } from "./wording.ts";

export const sessionSnapshot = defineTool({
  name: "session_snapshot",
  title: "Save, fork, roll back or undo a code session",
  description:
    "Save a code session's variables and files as a snapshot, restore, list or delete one, fork the session, or undo a run. " +
    "Use it to take back a bad run, to try two ways, or to keep a state; it is not needed against crashes or idleness, and to start clean use execute_code with restart. " +
    "save takes session_id, and returns snapshot_id, the variables kept, and skipped_variables with reasons (generators, connections). " +
    "fork takes session_id and name, saves, and returns a new session that starts there. " +
    "restore takes snapshot_id, or before_run with a recent run_id (no save needed), and returns a new session, a fork; with replace it instead rolls the session back, discarding its later files, variables and processes; undo_snapshot_id restores the first two for 24 hours. " +
    "list covers all sessions unless given session_id. Snapshots last until delete, which takes snapshot_id, or session_stop. A busy session is refused after 10 s.",
  effect: { destructive: true },
  takesWorkspace: true,
  audit: ({ action }) => (action === "list" ? null : action === "fork" ? "restore" : action),
  clearsUp: ({ action }) => action === "delete",
  changes: "sessions",
  input: snapshotInput,
  output: z.object({ ...restored, ...saved, ...listed, ...deleted }).partial().shape,
  async run({ snapshots }, call, input) {
    if (input.action === "fork") return withoutSetup(await snapshots.fork(call, input));
    if (input.before_run && input.action !== "restore")
      throw new Refusal(
        "validation",
        `${input.action} takes no before_run.`,
        'Pass action "restore", or leave it out.',
      );
    if (input.before_run) return withoutSetup(await snapshots.restore(call, input));
    return snapshots[input.action](call, input);
  },
});

export const snapshotTools = [sessionSnapshot];

/** Only the page calls this. */
export const snapshotTree = defineTool({
  name: "snapshot_tree",
  title: "Show how snapshots descend",
  description: "List every snapshot with its parent, oldest first, and where each session stands.",
  effect: { readOnly: true },
  input: {},
  output: tree,
  run: ({ snapshots }, call) => snapshots.tree(call),
});

// The tools below take paths on the person's machine or act on the whole home, so only commands call them.

export const exportSnapshot = defineTool({
  name: "export",
  title: "Export a snapshot",
  description: "Write a snapshot as one tar file.",
  effect: {},
  input: { snapshot_id: id("The snapshot."), path: z.string(), with_secrets: z.boolean() },
  output: { snapshot_id: z.string(), path: z.string(), bytes: z.int() },
  run: ({ snapshots }, call, input) =>
    snapshots.exportTo(call, input.snapshot_id, { path: input.path, withSecrets: input.with_secrets }),
});

export const importSnapshot = defineTool({
  name: "import",
  title: "Import a snapshot",
  description: "Read an exported file as a new snapshot, with this server's settings.",
  effect: {},
  takesWorkspace: true,
  input: { path: z.string() },
  output: saved,
  run: ({ snapshots }, call, input) => snapshots.importFrom(call, input.path),
});

export const collectGarbage = defineTool({
  name: "gc",
  title: "Reclaim disk",
  description: "Remove what no snapshot refers to.",
  effect: { idempotent: true },
  input: {},
  output: { freed_bytes: z.int(), stored_bytes: z.int(), quota_bytes: z.int() },
  run: ({ snapshots }) => snapshots.collectGarbage(),
});
