/** What a model is told as a chat starts, or starts again. */

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { canonical } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { ago, counted, fitting, quote } from "../../core/text.ts";
import { countLine } from "../../device/changes.ts";
import type { Brief, OpenHandoff } from "../../features/conversations/hook-files.ts";

// Past 10,000 characters, Claude Code gives the model a file's path instead. The rest is for our sentences.
const LIST_CHARACTERS = 9400;
const SESSIONS_CHARACTERS = 2000;
const MOST_MENTIONED = 3;
// Claude Code gives the whole hook only a few seconds.
const COUNTING_MS = 3000;

export function afterCompaction(brief: Brief | undefined, { home }: Settings): string | undefined {
  if (!brief) return undefined;
  const held = brief.sessions.filter(({ id }) => existsSync(join(home, "sessions", id)));
  const changes = changeLines(
    home,
    held.map(({ id }) => id),
  );
  const sessions = held.map(({ id, name, language }) =>
    [`- ${id} (${language})${name ? ` ${quote(name)}` : ""}`, changes.get(id)].filter(Boolean).join(": "),
  );
  const rules = brief.rules.map((rule) => `- ${rule}`);
  if (rules.length + sessions.length === 0) return undefined;
  const shownSessions = fitting(sessions, SESSIONS_CHARACTERS);
  const shownRules = fitting(rules, LIST_CHARACTERS - shownSessions.join("\n").length);
  return [
    `Sessionwell: this chat was compacted. Its conversation_id is ${brief.conversationId}.`,
    ...section("These rules still hold:", rules, shownRules, "get_ai_session_status"),
    ...section(
      "These code sessions are still yours. Pass the session_id to execute_code; session_inspect lists the variables:",
      sessions,
      shownSessions,
      "session_list",
    ),
  ].join("\n");
}

/** The changes are counted now, since a run or an apply may have come after the brief was written. */
function changeLines(home: string, sessionIds: string[]): Map<string, string | undefined> {
  const withView = sessionIds.filter((id) => existsSync(join(home, "sessions", id, "view")));
  if (withView.length === 0) return new Map();
  const { spawnSync } = process.getBuiltinModule("node:child_process");
  const counter = [join(__dirname, "change-counts.cjs"), home, ...withView];
  const printed =
    spawnSync(process.execPath, counter, { encoding: "utf8", timeout: COUNTING_MS }).stdout ?? "";
  const counts = new Map(printed.split("\n").map((line) => line.split(" ") as [string, string]));
  return new Map(
    withView.map((id) => [
      id,
      counts.has(id)
        ? countLine(id, Number(counts.get(id)))
        : "it may have private changes, which session_changes lists",
    ]),
  );
}

function section(heading: string, all: string[], shown: string[], tool: string): string[] {
  const more = all.length - shown.length;
  return all.length === 0 ? [] : [heading, ...shown, ...(more > 0 ? [`Call ${tool} for ${more} more.`] : [])];
}

export function openHandoffsIn(cwd: string | undefined, handoffs: OpenHandoff[]): string | undefined {
  if (!cwd || handoffs.length === 0) return undefined;
  const folder = canonical(cwd);
  const worktree = worktreeOf(folder) ?? folder;
  const open = handoffs.filter(
    (one) => one.worktree === worktree && !one.claimedAt && Date.parse(one.openUntil) > Date.now(),
  );
  if (open.length === 0) return undefined;
  const lines = open.map(
    ({ id, title, createdAt }) => `- ${id}${title ? ` ${quote(title)}` : ""}, written ${ago(createdAt)}`,
  );
  return [
    ...section(
      `Sessionwell: this worktree has ${counted(open.length, "open handoff")} from earlier work:`,
      lines,
      lines.slice(0, MOST_MENTIONED),
      "session_resume with preview",
    ),
    "Nothing has been claimed. Mention this to the user, and call session_resume with the handoff_id only if they want to take that work up.",
  ].join("\n");
}

export function worktreeOf(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return dirname(folder) === folder ? undefined : worktreeOf(dirname(folder));
}
