/** Short sentences, ready for a model to say to the person. */
import { basename } from "node:path";
import type { AgentName } from "../../core/agents.ts";
import { counted, formatBytes, shorten } from "../../core/text.ts";
import { agentNamed } from "./agents/registry.ts";
import type { IndexState } from "./index/indexer.ts";
import type { Listed } from "./list/listing.ts";
import { describeCutOff } from "./rows/cut-off.ts";
import type { Row } from "./rows/shapes.ts";

const MOST_NAMED = 3;
const NAME_LENGTH = 60;

export function nameOf({ title, cwd, claude_code_session_id }: Row): string {
  return `${title ? `"${shorten(title, NAME_LENGTH)}"` : claude_code_session_id}${cwd ? ` in ${shorten(basename(cwd), NAME_LENGTH)}` : ""}`;
}

export function statusLine(row: Row): string {
  const name = nameOf(row);
  if (row.watch_state === "stopped") return `${name} is no longer watched.`;
  if (row.cut_off && row.cut_off.by !== "error") return `${name} ${describeCutOff(row.cut_off)}.`;
  if (row.activity === "waiting")
    return `${name} is waiting for you (${shorten(row.waiting_for ?? "", 120)}).`;
  if (row.activity === "failed")
    return `${name} failed${row.failure ? ` (${shorten(row.failure, 120)})` : ""}.`;
  if (row.question) return `${name} is idle, and asks: ${row.question}`;
  if (row.activity === "unknown") return `What ${name} is doing is not known.`;
  return row.activity === "ended" ? `${name} has ended.` : `${name} is ${row.activity}.`;
}

export function resumeLine({ resume_note, resume_command }: Row): string {
  return resume_note ?? `To resume it: ${resume_command}`;
}

function sessionOf(agent: AgentName | undefined): string {
  return agent ? `${agentNamed(agent).label} session` : "session";
}

export function otherAgentsLines(agents: AgentName[]): string[] {
  const labels = agents.map((agent) => agentNamed(agent).label).join(" and ");
  return labels ? [`This leaves out your ${labels} sessions, which agent "all" includes.`] : [];
}

export function searchLines(
  { count, notable: [best], isOnlyAsker, partialCount = 0 }: Listed,
  agent?: AgentName,
): string[] {
  if (!best) return [`No ${sessionOf(agent)} matches.`];
  if (isOnlyAsker) return ["No session matches, other than this chat itself."];
  const partly =
    partialCount === 0
      ? ""
      : partialCount === count
        ? " most of the words"
        : `, ${partialCount} of them only most of the words`;
  return [
    `${counted(count, "session")} ${count === 1 ? "matches" : "match"}${partly}. The best is ${nameOf(best)}.`,
    resumeLine(best),
  ];
}

export function listLines({ count, isFiltered, notable }: Listed, agent?: AgentName): string[] {
  if (count === 0)
    return [
      isFiltered ? `No ${sessionOf(agent)} matches.` : `There are no ${sessionOf(agent)}s on your list yet.`,
    ];
  const needy = notable.filter(
    ({ activity, pid }) => activity === "waiting" || (activity === "failed" && pid !== null),
  );
  const asking = notable.filter(({ question }) => question);
  const working = notable.filter(({ activity }) => activity === "working").length;
  const need =
    needy.length > 0
      ? `${needy.length} ${needy.length === 1 ? "needs" : "need"} you`
      : asking.length > 0
        ? `${asking.length} ${asking.length === 1 ? "has" : "have"} a question for you`
        : "None needs you";
  return [
    `${isFiltered ? "Found" : "You have"} ${counted(count, "session")}. ${need}${working ? `, and ${working} ${working === 1 ? "is" : "are"} working` : ""}.`,
    ...[...needy, ...asking].slice(0, MOST_NAMED).map(statusLine),
  ];
}

/** The page shows the progress of the index in its own way. */
export function warningsOf(index: IndexState): string[] {
  return indexLines({ ...index, bytesLeft: 0 });
}

export function indexLines({ bytesLeft, unreadable, isDiskFull, damage = [] }: IndexState): string[] {
  return [
    ...damage.slice(0, MOST_NAMED),
    ...(isDiskFull ? ["This is out of date: the disk is full, so what is new could not be indexed."] : []),
    ...(bytesLeft > 0
      ? [
          `This is incomplete: ${formatBytes(bytesLeft)} of transcripts are still being indexed. Ask again shortly.`,
        ]
      : []),
    ...(unreadable.length > 0
      ? [`${counted(unreadable.length, "transcript")} could not be read, such as ${unreadable[0]}.`]
      : []),
  ];
}
