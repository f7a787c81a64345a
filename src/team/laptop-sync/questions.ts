/** The questions that a server may ask a laptop, and the shapes of the answers. */
import * as z from "zod";
import { fromLaptop, path, text, time } from "./wire.ts";

const commit = z.string().regex(/^[0-9a-f]{40,64}$/);
const line = text(4000);
const names = z.array(line).max(200);
const mentions = z.object({
  commits: z.array(z.string().regex(/^[0-9a-f]{7,64}$/i)).max(200),
  branches: names,
  paths: names,
});
const unknown = z.object({ unknown: line });

export const question = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("locate"), toolUseId: text(100).optional(), chatId: text(500).optional() }),
  z.object({ kind: z.literal("worktree"), folder: path }),
  z.object({ kind: z.literal("observe"), folder: path }),
  z.object({ kind: z.literal("history"), worktree: path, from: commit, to: commit }),
  z.object({ kind: z.literal("lookUp"), worktree: path, folders: z.array(path).max(10), names: mentions }),
  z.object({ kind: z.literal("checks"), sessionId: line }),
]);

const chat = z.object({ sessionId: line, folder: path });

export const answers = {
  locate: z.object({
    /** The chat that made the call. */
    caller: chat.optional(),
    live: z.array(chat).max(100),
    /** True when the call may come from a session that the laptop withholds. */
    isWithheld: z.boolean(),
    project: path.nullable(),
  }),
  worktree: z.object({ worktree: path.optional() }),
  observe: z.union([
    unknown,
    z.object({
      worktree: path,
      branch: line.nullable(),
      commit: commit.nullable(),
      operation: line.nullable(),
      remote: line.nullable(),
      unpushedCommits: z.int().nullable(),
      dirty: z.array(z.object({ path, status: text(2), fingerprint: text(100) })).max(5000),
      dirtyCount: z.int(),
      dirtiedAtMs: z.number(),
      hasSubmodules: z.boolean(),
      headMoved: z.object({ atMs: z.number(), isExact: z.boolean() }),
      resetAtMs: z.number(),
    }),
  ]),
  history: z.union([
    z.object({ kind: z.enum(["ahead", "behind"]), count: z.int(), subjects: names }),
    z.object({ kind: z.literal("diverged"), gained: z.int(), dropped: z.int() }),
    z.object({ kind: z.literal("unknown") }),
  ]),
  lookUp: mentions,
  checks: z.object({
    checks: z
      .array(z.object({ command: line, at: time, outcome: text(40), source: z.literal("transcript") }))
      .max(10),
    isIndexed: z.boolean(),
  }),
};

/** A question is parsed only as it is answered, so that one of a later release fails alone. */
export const asked = z.object({ questions: z.array(z.object({ id: z.string(), question: z.unknown() })) });
export const answered = fromLaptop.extend({ id: text(100), answer: z.unknown() });

export type Question = z.infer<typeof question>;
export type Answer<Kind extends Question["kind"]> = z.infer<(typeof answers)[Kind]>;
export type Asked = z.infer<typeof asked>;
