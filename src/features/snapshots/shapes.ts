import * as z from "zod";
import { nextCursor, pagingInput } from "../../core/paging.ts";
import { flag, id } from "../../core/tool.ts";
import { oneLine, skippedVariables, started } from "../sessions/shapes.ts";

export const snapshotInput = {
  action: z.enum(["save", "fork", "restore", "list", "delete"]).default("save").describe("save by default."),
  session_id: id("The session to save, fork, list or roll back.").optional(),
  snapshot_id: id("From save or list, for restore and delete.").optional(),
  before_run: id("For restore: go to just before this run.").optional(),
  label: oneLine.optional().describe("For save and fork: a note of up to 200 characters."),
  name: oneLine.optional().describe("For fork and restore: the new session's name."),
  replace: flag("For restore: roll back, and make no fork."),
  ...pagingInput,
};

const summary = {
  snapshot_id: z.string(),
  session_id: z.string().nullable().describe("Null for an imported snapshot."),
  label: z.string().nullable(),
  created_at: z.string(),
  files: z.int().describe("How many files and links it holds."),
  bytes: z.int().describe("Of its files and variables, before sharing with other snapshots."),
};

export const saved = {
  ...summary,
  added_bytes: z.int().describe("save: what it added to the store."),
  variables: z.array(z.string()).describe("save, restore: their names."),
  skipped_variables: skippedVariables.describe("save, restore: what could not be kept, and why."),
  skipped_files: z
    .array(z.object({ path: z.string(), reason: z.string() }))
    .describe("save: FIFOs and sockets, for example."),
  note: z.string().optional().describe("What the lists leave out, or the variables lack."),
};

export const restored = {
  ...started,
  snapshot_id: saved.snapshot_id.optional(),
  replaced: z.boolean().describe("restore: whether it was a roll-back."),
  undo_snapshot_id: z
    .string()
    .optional()
    .describe("roll-back: restores what it discarded, for 24 hours. No list shows it."),
  restored_files: z.int(),
  before_run: z.string().optional(),
  skipped_files: saved.skipped_files.optional(),
  variables: saved.variables,
  skipped_variables: saved.skipped_variables,
  note: saved.note,
};

export const listed = {
  snapshots: z
    .array(
      z.object({
        ...summary,
        session_name: z.string().nullable(),
        forked_from: z
          .string()
          .nullable()
          .describe("The snapshot that its session began as, or the run that it was forked before."),
        variable_count: z.int(),
        workspace_id: z.string(),
      }),
    )
    .describe("list: the newest first."),
  next_cursor: nextCursor,
  stored_bytes: z.int().describe("list: the disk that all snapshots use."),
  quota_bytes: z.int(),
  note: saved.note,
};

export const deleted = { snapshot_id: saved.snapshot_id, deleted: z.boolean() };

export const tree = {
  snapshots: z.array(
    listed.snapshots.element.extend({
      parent_id: z.string().nullable().describe("The nearest snapshot that it descends from."),
      is_parent_assumed: z.boolean().describe("Only the order of saving is known."),
    }),
  ),
  sessions: z.array(
    z.object({
      session_id: z.string(),
      name: z.string().nullable(),
      is_fork: z.boolean(),
      stands_on: z.string().nullable(),
    }),
  ),
  note: saved.note,
};
