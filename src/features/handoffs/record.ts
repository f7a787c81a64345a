import * as z from "zod";
import { isSessionId } from "../../core/ids.ts";
import { handoffInput, LONGEST_TITLE, observed } from "./shapes.ts";

/** The format version of a stored handoff, and of the archive that exports it. */
export const HANDOFF_FORMAT = 1;

/** A handoff as it is stored, never to change. An import must fit this schema. */
export const handoffRecord = z.object({
  format: z.number(),
  handoff_id: z.string().regex(/^hand_[0-9a-z]{16}$/),
  workflow_id: z.string().regex(/^flow_[0-9a-z]{16}$/),
  created_at: z.iso.datetime(),
  written_by: z.enum(["model", "server"]),
  handoff_prompt: handoffInput.handoff_prompt,
  summary_title: z.string().max(LONGEST_TITLE).nullable(),
  rules: handoffInput.rules,
  awaiting_user: handoffInput.awaiting_user,
  // Session ids are checked, since they become file names.
  observed: observed.refine(({ sessions, running_runs }) =>
    [...sessions, ...running_runs].every(({ session_id }) => isSessionId(session_id)),
  ),
  not_checked: z.array(z.string()),
  warnings: z.array(z.string()),
  /** A hash of the text that the author sent, to tell a repeat from a changed request. */
  request_hash: z.string(),
  /** The state of the worktree that drift is measured from. Null where git could not be read. */
  tree: z
    .object({
      commit: z
        .string()
        .regex(/^[0-9a-f]{40,64}$/)
        .nullable(),
      dirty: z.array(z.object({ path: z.string(), status: z.string(), fingerprint: z.string() })),
      dirtyCount: z.int(),
    })
    .nullable(),
  /** Each session's latest run at the time of the handoff. */
  last_runs: z.record(z.string(), z.string()),
  /** For an imported handoff, the snapshot that stands for each session. */
  snapshots: z.record(z.string(), z.string()).optional(),
});

export type HandoffRecord = z.infer<typeof handoffRecord>;
