/** What a model is told as a chat starts, or starts again. */

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../../core/errors.ts";
import { trueName } from "../../core/letter-case.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { ago, counted, fitting, quote } from "../../core/text.ts";
import { countLine } from "../../device/changes.ts";
import type { Brief, OpenHandoff, SessionNote } from "../../features/conversations/hook-files.ts";
import { mask } from "../../infra/secrets/screen.ts";

// Past 10,000 characters, Claude Code gives the model a file's path instead. The rest is for our sentences.
const LIST_CHARACTERS = 9400;
const SESSIONS_CHARACTERS = 3000;
const NAMES_CHARACTERS = 1500;
const MOST_MENTIONED = 3;
// Claude Code gives the whole hook only a few seconds.
const LOOKING_MS = 3000;
const PLAIN_NAME = /^[\p{ID_Continue}$]{1,100}$/u;

/** `inherited` are the rules of the chat that this one is a fork of. */
export function afterCompaction(
  brief: Brief | undefined,
  inherited: string[],
  { home }: Settings,
): string | undefined {
  const held = (brief?.sessions ?? []).filter(({ id }) => existsSync(join(home, "sessions", id)));
  const notes = notesOn(home, held);
  const roomForNames = NAMES_CHARACTERS / held.length;
  const sessions = held.map(({ id, name, language }) => {
    const { variables = [], changes } = notes.get(id) ?? {};
    const hasView = existsSync(join(home, "sessions", id, "view"));
    const facts = [namesLine(variables, roomForNames), hasView && changesLine(id, changes)].filter(Boolean);
    return [`- ${id} (${language})${name ? ` ${quote(name)}` : ""}`, facts.join("; ")]
      .filter(Boolean)
      .join(": ");
  });
  const rules = [...new Set([...inherited, ...(brief?.rules ?? [])])].map((rule) => `- ${rule}`);
  if (rules.length + sessions.length === 0) return undefined;
  const shownSessions = fitting(sessions, SESSIONS_CHARACTERS);
  const shownRules = fitting(rules, LIST_CHARACTERS - shownSessions.join("\n").length);
  return [
    `Sessionwell: this chat was compacted.${brief ? ` Its conversation_id is ${brief.conversationId}.` : ""}`,
    ...section("These rules still hold:", rules, shownRules, "session_rules"),
    ...section(
      "These code sessions are still yours. Pass the session_id to execute_code; session_inspect describes the variables:",
      sessions,
      shownSessions,
      "session_list",
    ),
  ].join("\n");
}

/** The sessions are looked at now, since a run or an apply may have come after the brief was written. */
function notesOn(home: string, sessions: Brief["sessions"]): Map<string, SessionNote> {
  const notes = new Map<string, SessionNote>();
  if (sessions.length === 0) return notes;
  const { spawnSync } = process.getBuiltinModule("node:child_process");
  const program = [join(__dirname, "session-notes.cjs"), home, ...sessions.map(({ id }) => id)];
  const printed =
    spawnSync(process.execPath, program, { encoding: "utf8", timeout: LOOKING_MS }).stdout ?? "";
  for (const line of printed.split("\n")) {
    const note = attempt((): SessionNote => JSON.parse(line));
    if (note) notes.set(note.id, { ...notes.get(note.id), ...note });
  }
  return notes;
}

/** Code chooses the names, so only those that cannot pass for a sentence of ours are shown. */
function namesLine(variables: string[], room: number): string | undefined {
  const shown = fitting(
    variables.filter((name) => PLAIN_NAME.test(name)),
    room,
  ).map(mask);
  const more = variables.length - shown.length;
  return shown.length === 0 ? undefined : `variables ${shown.join(", ")}${more > 0 ? " and more" : ""}`;
}

function changesLine(sessionId: string, count: number | undefined): string | undefined {
  return count === undefined
    ? "it may have private changes, which session_changes lists"
    : countLine(sessionId, count);
}

function section(heading: string, all: string[], shown: string[], tool: string): string[] {
  const more = all.length - shown.length;
  return all.length === 0 ? [] : [heading, ...shown, ...(more > 0 ? [`Call ${tool} for ${more} more.`] : [])];
}

export function openHandoffsIn(cwd: string | undefined, handoffs: OpenHandoff[]): string | undefined {
  if (!cwd || handoffs.length === 0) return undefined;
  const folder = trueName(cwd);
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
