import { basename } from "node:path";
import type { AgentName } from "../../core/agents.ts";
import { ago, shorten } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import { agentNamed } from "../../features/watch/agents/registry.ts";
import { type Cost, costPhrase, costText } from "../../features/watch/costs/cost.ts";
import { latestLimits, limitPhrase, type PlanLimit } from "../../features/watch/costs/plan-limits.ts";
import { describeReset } from "../../features/watch/rows/cut-off.ts";
import type { detailed, Row } from "../../features/watch/rows/shapes.ts";
import { printable, table } from "./terminal.ts";

// A UUID of version 7 begins with its time, so chats of one minute share the first group.
const SHORT_ID = /^[0-9a-f]{8}(-[0-9a-f]{4}(?=-7)|(?=-))/;
// What the other columns usually take.
const OTHER_COLUMNS = 79 + 10;

export function sessionTable(rows: Row[]): string {
  const width = Math.max(30, (process.stdout.columns ?? 160) - OTHER_COLUMNS);
  const cells = rows.map((row) => [
    SHORT_ID.exec(row.claude_code_session_id)?.[0] ?? row.claude_code_session_id,
    row.watch_state === "stopped" ? "(stopped)" : activityOf(row),
    contextOf(row),
    costText(row),
    row.last_activity_at ? ago(row.last_activity_at) : "",
    row.agent,
    shorten(basename(row.cwd ?? ""), 20),
    shorten(titleOf(row, width), width),
  ]);
  return table(["SESSION", "ACTIVITY", "CONTEXT", "COST", "LAST ACTIVE", "AGENT", "FOLDER", "TITLE"], cells, [
    "COST",
  ]);
}

export function costLine(subject: string, cost: Cost): string {
  return `${subject}: ${costPhrase(cost)}.`;
}

export function planLines(limits: (PlanLimit & { agent: AgentName })[]): string[] {
  return limits.map(
    (limit) => `${agentNamed(limit.agent).label} plan: ${limitPhrase(limit)} (as of ${ago(limit.as_of)}).`,
  );
}

function titleOf({ title, match, question }: Row, width: number): string {
  const brief = shorten(title, Math.floor(width / 3));
  if (match)
    return `${match.missing ? `(without ${match.missing.join(", ")}) ` : ""}${brief}: ${match.snippet}`;
  return question ? `${brief} asks: ${question}` : title;
}

function activityOf({ activity, cut_off }: Row): string {
  if (cut_off?.by === "crash") return "cut off";
  if (cut_off?.by !== "limit") return activity;
  return cut_off.resets_at ? `limit, ${describeReset(cut_off.resets_at)}` : "limit";
}

function contextOf({ context_tokens, context_percent }: Row): string {
  if (context_tokens === null) return "";
  return `${Math.round(context_tokens / 1000)}k${context_percent === null ? "" : ` ${context_percent}%`}`;
}

export function sessionStory(session: Returned<typeof detailed>): string {
  const section = (title: string, lines: string[]) =>
    lines.length > 0 ? [`\n${title}`, ...lines.map((line) => `  ${line.replaceAll("\n", "\n    ")}`)] : [];
  const { input, output, cache_write, cache_read } = session.tokens;
  return printable(
    [
      ...session.reply_lines,
      `Context: ${contextOf(session) || "unknown"}. Tokens: ${input} in, ${output} out, ${cache_write} cache write, ${cache_read} cache read.`,
      costLine("Cost", session),
      ...planLines(latestLimits([session])),
      ...section(
        "Prompts",
        session.prompts.map(({ text, rewound }) => `> ${rewound ? "(rewound) " : ""}${shorten(text, 1000)}`),
      ),
      ...section("Last reply", session.last_reply ? [session.last_reply] : []),
      ...section("Files changed", session.files_changed),
      ...section(
        "Commands, the latest first",
        session.commands
          .slice(0, 20)
          .map(
            ({ outcome, command }) =>
              `${outcome.padEnd(11)} ${shorten(command.replaceAll(/\s+/g, " "), 140)}`,
          ),
      ),
      ...section(
        "Open todos",
        session.open_todos.map(({ text }) => text),
      ),
      ...section(
        "Subagents",
        session.subagents.map(({ description }) => description),
      ),
    ].join("\n"),
  );
}
