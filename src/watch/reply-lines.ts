/** Short sentences, ready for a model to say to the person. */
import { basename } from "node:path";
import { counted, formatBytes, shorten } from "../core/text.ts";
import type { IndexState } from "./index/indexer.ts";
import type { Row } from "./shapes.ts";

const MOST_NAMED = 3;
const NAME_LENGTH = 60;

export function nameOf({ title, cwd, claude_code_session_id }: Row): string {
  return `${title ? `"${shorten(title, NAME_LENGTH)}"` : claude_code_session_id}${cwd ? ` in ${shorten(basename(cwd), NAME_LENGTH)}` : ""}`;
}

export function statusLine(row: Row): string {
  const name = nameOf(row);
  if (row.watch_state === "stopped") return `${name} is no longer watched.`;
  if (row.activity === "waiting")
    return `${name} is waiting for you (${shorten(row.waiting_for ?? "", 120)}).`;
  if (row.activity === "failed")
    return `${name} failed${row.failure ? ` (${shorten(row.failure, 120)})` : ""}.`;
  if (row.activity === "unknown") return `What ${name} is doing is not known.`;
  return row.activity === "ended" ? `${name} has ended.` : `${name} is ${row.activity}.`;
}

export function resumeLine({ resume_note, resume_command }: Row): string {
  return resume_note ?? `To resume it: ${resume_command}`;
}

export function listLines(
  rows: Row[],
  { isQuery, isFiltered, isOnlyAsker }: { isQuery: boolean; isFiltered: boolean; isOnlyAsker: boolean },
): string[] {
  const [best] = rows;
  if (!best)
    return [
      isQuery || isFiltered
        ? "No Claude Code session matches."
        : "There are no Claude Code sessions on your list yet.",
    ];
  if (isQuery && isOnlyAsker) return ["No session matches, other than this chat itself."];
  if (isQuery)
    return [
      `${counted(rows.length, "session")} ${rows.length === 1 ? "matches" : "match"}. The best is ${nameOf(best)}.`,
      resumeLine(best),
    ];
  const needy = rows.filter(
    ({ activity, pid }) => activity === "waiting" || (activity === "failed" && pid !== null),
  );
  const working = rows.filter(({ activity }) => activity === "working").length;
  const need =
    needy.length === 0 ? "None needs you" : `${needy.length} ${needy.length === 1 ? "needs" : "need"} you`;
  return [
    `${isFiltered ? "Found" : "You have"} ${counted(rows.length, "session")}. ${need}${working ? `, and ${working} ${working === 1 ? "is" : "are"} working` : ""}.`,
    ...needy.slice(0, MOST_NAMED).map(statusLine),
  ];
}

export function indexLines({ bytesLeft, unreadable }: IndexState): string[] {
  return [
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
