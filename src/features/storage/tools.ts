import * as z from "zod";
import { defineTool } from "../../core/tool.ts";
import { DISK_KINDS } from "../../device/storage-device.ts";

const session = z.object({
  session_id: z.string(),
  workspace_id: z.string(),
  name: z.string().nullable(),
  throw_away: z.boolean(),
  state: z.enum(["idle", "busy", "hibernated"]),
  last_used_at: z.string(),
  bytes: z.int(),
  session_files: z.int(),
  checkpoints: z.int(),
  run_output: z.int(),
  /** Once it is removed: where its private changes are kept. */
  patch: z.string().optional(),
  note: z.string().optional(),
});
export type StoredSession = z.infer<typeof session>;

const selection = z.object({
  sessions: z.array(session),
  handoffs: z.array(
    z.object({
      handoff_id: z.string(),
      workspace_id: z.string(),
      summary_title: z.string().nullable(),
      state: z.string(),
      created_at: z.string(),
    }),
  ),
  conversations: z.int(),
  leftovers: z.array(z.object({ path: z.string(), bytes: z.int() })),
});
export type Selection = z.infer<typeof selection>;

export const usage = {
  total_bytes: z.int(),
  kinds: z.record(z.enum(DISK_KINDS), z.int()),
  sessions: z.array(session),
  stored_bytes: z.int(),
  quota_bytes: z.int(),
};

export const previewed = {
  would_remove: selection,
  spared: z.array(z.object({ session_id: z.string(), reason: z.string() })),
};

export const tidyInput = {
  before: z.iso.datetime().optional(),
  session_ids: z.array(z.string()).default([]),
  handoff_ids: z.array(z.string()).default([]),
};

export const tidied = {
  freed_bytes: z.int(),
  stored_bytes: z.int(),
  quota_bytes: z.int(),
  removed: selection,
  /** What the preview named that has been used or removed since. */
  skipped: z.array(z.string()),
};

// The tools below act on the whole home, so only commands call them.

export const diskUsage = defineTool({
  name: "disk_usage",
  title: "Measure the disk used",
  description: "The disk that the home uses, by kind and by session.",
  effect: { readOnly: true },
  input: {},
  output: usage,
  run: ({ storage }, call) => storage.usage(call),
});

export const previewTidying = defineTool({
  name: "preview_tidying",
  title: "Preview a tidying",
  description: "What tidy would remove: leftovers, and what has not been used since a time.",
  effect: { readOnly: true },
  input: { before: tidyInput.before },
  output: previewed,
  run: ({ storage }, call, input) => storage.preview(call, input.before),
});

export const tidy = defineTool({
  name: "tidy",
  title: "Tidy the home",
  description: "Remove leftovers and, of what a preview named, all that is still unused.",
  effect: { destructive: true, idempotent: true },
  audit: "delete",
  changes: "handoffs",
  input: tidyInput,
  output: tidied,
  run: ({ storage }, call, input) => storage.tidy(call, input),
});
