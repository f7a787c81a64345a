/** What a person reads about changes, at a terminal or in a client's dialog. */
import { counted, sentences } from "../../core/text.ts";
import { visible } from "../../core/visible.ts";
import { type Applied, type ApplyPlan, applyCommand, KEPT_DAYS, type Omitted } from "../../device/changes.ts";

export const COMMITS_STAY = "Commits and branches are not carried, only files.";

export function describeOmitted({ left_out, ignored }: Omitted): string[] {
  return [
    ...left_out.map(({ path, reason }) => `Left out ${path}: ${reason}.`),
    ...(ignored > 0
      ? [`Left out ${counted(ignored, "change")} that git ignores. \`sessionwell cp\` can take such a file.`]
      : []),
  ];
}

/** The summary comes last, so that it is on the screen beside the question. */
export function describePlan(plan: ApplyPlan): string {
  const { session_id, project, changes, conflicts, already_applied } = plan;
  const earlier = plan.note ? [plan.note] : [];
  const remarks = [
    ...earlier,
    ...describeOmitted(plan),
    ...(already_applied.length > 0
      ? [`The project already has ${counted(already_applied.length, "change")}.`]
      : []),
    COMMITS_STAY,
  ];
  if (conflicts.length > 0) {
    const others =
      changes.length > 0 && `To apply the other files, name them: ${applyCommand(session_id)} PATH...`;
    return visible(
      [
        ...earlier,
        ...conflicts.map(({ path, reason }) => `Conflict in ${path}: ${reason}.`),
        `Nothing was changed. To see the session's side: sessionwell diff ${session_id}`,
        ...(others ? [others] : []),
      ].join("\n"),
    );
  }
  if (changes.length === 0) return visible([...remarks, "There is nothing to apply."].join("\n"));
  const rows = changes.map(
    ({ path, kind, merged }) =>
      `  ${kind.padEnd(8)} ${path}${merged ? " (merged with the project's own edits)" : ""}`,
  );
  return visible(
    [plan.diff, `${counted(changes.length, "change")} to ${project}:`, ...rows, ...remarks].join("\n"),
  );
}

export function describeApplied({ apply_id, project, changes, note }: Applied): string {
  return visible(
    [
      sentences(`Applied ${counted(changes.length, "change")} to ${project}.`, note),
      `To take it back within ${KEPT_DAYS} days: sessionwell apply --undo ${apply_id}`,
    ].join("\n"),
  );
}

export function describeTakenBack({ project, changes, note }: Applied): string {
  const done = changes.length > 0 && `Took back ${counted(changes.length, "change")} in ${project}.`;
  return visible(sentences(done, note) ?? "");
}
