/** Tools for the command line and the page only. They are in no toolset, so no model can call them. */
import * as z from "zod";
import { MB } from "../../core/text.ts";
import { defineTool } from "../../core/tool.ts";
import { sessionId } from "../sessions/shapes.ts";

const PAGE_CHARACTERS = 16 * MB;
const paths = z.array(z.string());
const apply_id = z.string();
/** These results have their types in `device/changes.ts`, and no schema is published. */
const AS_GIVEN: Record<string, z.ZodType> = {};

export const readDiff = defineTool({
  name: "diff",
  title: "Read a diff",
  description: "One long page of a session's diff.",
  effect: { readOnly: true },
  input: { session_id: sessionId, paths, form: z.enum(["text", "patch"]), cursor: z.string().optional() },
  output: AS_GIVEN,
  run: async ({ changes }, call, { session_id, ...query }) => ({
    ...(await changes.read(call, session_id, { ...query, mostCharacters: PAGE_CHARACTERS })),
  }),
});

export const recoverApplies = defineTool({
  name: "recover_applies",
  title: "Recover from a crash",
  description: "Take back any apply that was cut off.",
  effect: { idempotent: true },
  audit: () => null,
  input: {},
  output: { notes: z.array(z.string()) },
  run: async ({ changes }) => ({ notes: await changes.recover() }),
});

export const planApply = defineTool({
  name: "plan_apply",
  title: "Plan an apply",
  description: "What an apply would write.",
  effect: { readOnly: true },
  input: { session_id: sessionId, paths },
  output: AS_GIVEN,
  run: async ({ changes }, call, input) => ({
    ...(await changes.plan(call, input.session_id, input.paths)),
  }),
});

export const applyPlan = defineTool({
  name: "apply",
  title: "Apply a plan",
  description: "Write a plan that the person has accepted to the project.",
  effect: { destructive: true, idempotent: true },
  input: { session_id: sessionId, apply_id },
  output: AS_GIVEN,
  run: async ({ changes }, call, input) => ({
    ...(await changes.apply(call, input.session_id, input.apply_id)),
  }),
});

export const discardPlan = defineTool({
  name: "discard_plan",
  title: "Discard a plan",
  description: "Forget a plan that the person has declined.",
  effect: { idempotent: true },
  audit: () => null,
  input: { apply_id },
  output: AS_GIVEN,
  run: ({ changes }, _call, input) => changes.discard(input.apply_id).then(() => ({})),
});

export const takeBackApply = defineTool({
  name: "take_back_apply",
  title: "Take an apply back",
  description: "Put the project's files back as they were before an apply.",
  effect: { destructive: true, idempotent: true },
  audit: "apply",
  input: { apply_id },
  output: AS_GIVEN,
  run: async ({ changes }, call, input) => ({ ok: true, ...(await changes.takeBack(call, input.apply_id)) }),
});
