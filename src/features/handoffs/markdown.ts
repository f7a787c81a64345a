import { counted } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import type { Observed, resumed } from "./shapes.ts";

export function observedLines(observed: Observed): string[] {
  const { device, worktree, branch, commit, operation, dirty_files, dirty_file_count, unpushed_commits } =
    observed;
  const more = (dirty_file_count ?? 0) > dirty_files.length ? `, of ${dirty_file_count}` : "";
  const freshness = (stale: boolean | null) =>
    stale === null ? "freshness unknown" : stale ? "stale" : "current";
  const lines = [
    device && `Device: ${device}`,
    worktree && `Worktree: ${worktree}`,
    (branch || commit) && `Branch: ${branch ?? "none, a detached HEAD"}, at ${commit ?? "no commit yet"}`,
    operation && `A ${operation} is in progress`,
    unpushed_commits !== null && `Unpushed commits: ${unpushed_commits}`,
    dirty_file_count !== null && `Dirty files: ${dirty_files.join(", ") || "none"}${more}`,
    ...observed.sessions.flatMap(({ session_id, variables, private_changes = 0 }) => [
      `Session ${session_id}: ${variables.join(", ") || "no variables"}`,
      // How changes are applied depends on the server that shows them, and a prompt stores this line.
      private_changes > 0 &&
        `${counted(private_changes, "private change")} in ${session_id}, which session_changes shows`,
    ]),
    ...observed.running_runs.map(({ run_id }) => `Running: ${run_id}`),
    ...observed.checks.map(
      ({ command, outcome, at, stale }) =>
        `Check ${JSON.stringify(command)}: ${outcome} at ${at}, ${freshness(stale)}`,
    ),
  ];
  return lines.flatMap((line) => (line ? [`- ${line}`] : []));
}

export function handoffMarkdown(handoff: Returned<typeof resumed>): string {
  const bullets = (items: string[]) => items.map((item) => `- ${item.replaceAll("\n", "\n  ")}`);
  const section = (title: string, lines: string[]) =>
    lines.length > 0 ? [`## ${title}`, lines.join("\n")] : [];
  // A prompt that the server wrote has its observations already, as far as they fit.
  const said = new Set(handoff.written_by === "server" ? handoff.handoff_prompt.split("\n") : []);
  const isNew = (line: string) => !said.has(line);
  return [
    `# ${handoff.summary_title ?? "Handoff"}`,
    `${handoff.handoff_id}, written by the ${handoff.written_by} at ${handoff.created_at}.`,
    ...section("Rules", bullets(handoff.rules)),
    ...section("Awaiting the user", bullets(handoff.awaiting_user)),
    ...section("Prompt", [handoff.handoff_prompt]),
    ...section("Observed by the server", observedLines(handoff.observed).filter(isNew)),
    ...section(
      "Sessions now",
      bullets(handoff.sessions.flatMap(({ session_id, note }) => (note ? `${session_id}: ${note}` : []))),
    ),
    ...section("Warnings", bullets(handoff.warnings)),
    ...section("Changed since", bullets(handoff.drift.map(({ detail }) => detail))),
    ...section("Not checked", bullets(handoff.not_checked)),
  ].join("\n\n");
}
