import type { Call } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { Question } from "../../core/question.ts";
import { counted } from "../../core/text.ts";
import { applyCommand, type ListedChange } from "../../device/changes.ts";
import type { Changes } from "./changes.ts";
import { describeApplied, describePlan } from "./wording.ts";

/** Plans an apply and leaves it to the person. It returns only when there is nothing to write. */
export async function proposeApply(
  changes: Changes,
  call: Call,
  sessionId: string,
  paths: string[],
): Promise<{ changes: ListedChange[]; diff: string; note: string }> {
  const plan = await changes.plan(call, sessionId, paths);
  const { apply_id: applyId } = plan;
  if (plan.conflicts.length > 0) {
    throw new Refusal(
      "conflict",
      describePlan(plan),
      "Copy the file from $SESSION_REAL_PROJECT in one run, and make the change again in the next. Or name another file as path.",
    );
  }
  if (!applyId) return { changes: [], diff: "", note: describePlan(plan) };
  throw new Question({
    title: `Sessionwell: write ${counted(plan.changes.length, "change")} of the agent's to your project?`,
    passages: [{ quoted: describePlan(plan) }],
    verb: "Apply",
    command: applyCommand(sessionId, paths),
    async carryOut(approved) {
      const applied = await changes.apply(approved, sessionId, applyId);
      return { applied: true, changes: applied.changes, diff: "", note: describeApplied(applied) };
    },
    drop: () => changes.discard(applyId),
  });
}
