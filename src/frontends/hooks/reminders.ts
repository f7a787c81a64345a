/** What a model is told as a chat starts, or starts again. */
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { canonical } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { ago, counted, fitting, quote } from "../../core/text.ts";
import type { Brief, OpenHandoff } from "../../features/conversations/hook-files.ts";

// Past 10,000 characters, Claude Code gives the model a file's path instead. The rest is for our sentences.
const LIST_CHARACTERS = 9400;
const SESSIONS_CHARACTERS = 2000;
const MOST_MENTIONED = 3;

export function afterCompaction(brief: Brief | undefined, { home }: Settings): string | undefined {
  if (!brief) return undefined;
  const sessions = brief.sessions
    .filter(({ id }) => existsSync(join(home, "sessions", id)))
    .map(({ id, name, language }) => `- ${id} (${language})${name ? ` ${quote(name)}` : ""}`);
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

function section(heading: string, all: string[], shown: string[], tool: string): string[] {
  const more = all.length - shown.length;
  return all.length === 0 ? [] : [heading, ...shown, ...(more > 0 ? [`Call ${tool} for ${more} more.`] : [])];
}

export function openHandoffsIn(cwd: string | undefined, handoffs: OpenHandoff[]): string | undefined {
  if (!cwd || handoffs.length === 0) return undefined;
  const folder = canonical(cwd);
  const worktree = worktreeOf(folder) ?? folder;
  const open = handoffs.filter((one) => one.worktree === worktree && Date.parse(one.openUntil) > Date.now());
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

function worktreeOf(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return dirname(folder) === folder ? undefined : worktreeOf(dirname(folder));
}
