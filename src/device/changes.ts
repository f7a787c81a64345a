/** A session's private changes to the project, and how they reach the real one. Paths are relative to the project. */
import { asRefusal } from "../core/errors.ts";
import { counted, shellWord } from "../core/text.ts";

export const CHANGE_KINDS = ["added", "modified", "deleted"] as const;
export const KEPT_DAYS = 7; // @limit patchDays

export interface ListedChange {
  path: string;
  kind: (typeof CHANGE_KINDS)[number];
}

export interface PathAndReason {
  path: string;
  reason: string;
}

/** The changes that a diff, a patch or an apply does not have. */
export interface Omitted {
  left_out: PathAndReason[];
  /** How many changes git ignores. */
  ignored: number;
}

export interface ChangesQuery {
  /** Files or folders. With none, the whole project. */
  paths: string[];
  /** "text" is for reading. "patch" is exact, for `git apply`, and gives its bytes one to a character. */
  form: "text" | "patch";
  cursor?: string | undefined;
  mostCharacters: number;
}

export interface ChangesPage extends Omitted {
  /** From the first file of this page's diff on, as many as fit. */
  changes: ListedChange[];
  change_count: number;
  /** Whether the session has commits, branches or a stash of its own. */
  has_commits: boolean;
  diff: string;
  next_cursor?: string | undefined;
  /** In a cluster: what went with a lost device. */
  note?: string | undefined;
}

export interface KeptPatch extends Pick<ChangesPage, "left_out" | "has_commits"> {
  /** Undefined when every change was left out. */
  file: string | undefined;
  count: number;
  /** The command line that applies the patch. */
  command: string;
}

export interface ApplyPlan extends Omitted {
  session_id: string;
  project: string;
  /** Null when there is a conflict, or nothing to write. */
  apply_id: string | null;
  /** A merged file was also changed in the project. */
  changes: (ListedChange & { merged?: true })[];
  /** From the project as it is to the project as it would be. It is for reading: a notebook shows as its cells. */
  diff: string;
  conflicts: PathAndReason[];
  /** The changes that the project has already. */
  already_applied: string[];
  /** Names an earlier apply that was cut off, and was taken back before this one was planned. */
  note?: string | undefined;
}

export interface Applied {
  apply_id: string;
  session_id: string;
  project: string;
  changes: ListedChange[];
  note?: string | undefined;
}

/** What the page shows of a session. */
export interface ReviewedChanges extends ChangesPage {
  can_apply: boolean;
  /** The session's applies that can be taken back, newest first. */
  applies: (Applied & { at: string })[];
}

/** Writes to the real project. Only a person's answer may lead here. */
export interface ApplyDevice {
  /** Stores what would be written, and writes nothing to the project. */
  plan(sessionId: string, paths: string[]): Promise<ApplyPlan>;
  /** Writes all of a stored plan, or nothing. */
  carryOut(sessionId: string, applyId: string): Promise<Applied>;
  discard(applyId: string): Promise<void>;
  /** Refuses when a file has changed since the apply. The session may be gone. */
  takeBack(applyId: string): Promise<Applied>;
  /** A session's applies that have not been taken back, newest first. */
  appliesOf(sessionId: string): Promise<(Applied & { at: string })[]>;
  /** Takes back what a crash left half written, and says so. */
  recover(): Promise<string[]>;
}

export function applyCommand(sessionId: string, paths: string[] = []): string {
  const words = paths.map((path) => shellWord(path.startsWith("-") ? `./${path}` : path));
  return ["sessionwell apply", sessionId, ...words].join(" ");
}

/** Our notes end a sentence with the command, but for a shared project nobody's apply would reach their own checkout. */
export function withoutApplyCommand(note: string): string {
  return note.replaceAll(
    /(?<=: )sessionwell apply ses_\w+/g,
    "git apply, in their own checkout, on the diff from session_changes.",
  );
}

/** The line for a session that has changes. */
export function countLine(sessionId: string, count: number, paths: string[] = []): string | undefined {
  if (count === 0) return undefined;
  return `${counted(count, "private change")}, not in the project until the person runs: ${applyCommand(sessionId, paths)}`;
}

const HEADING = "# Apply with: ";

/** A kept patch begins with its own command, which outlives the message that named it. Git skips the line. */
export function patchHeading(command: string): string {
  return command.includes("\n") ? "" : `${HEADING}${command}\n`;
}

export function commandInPatch(firstLine: string): string | undefined {
  return firstLine.startsWith(HEADING) ? firstLine.slice(HEADING.length) : undefined;
}

/** `machine` names where the patch is, when that is not the caller's own. */
export function keptLine(
  { file, count, command, left_out, has_commits }: KeptPatch,
  machine?: string | false | null,
): string {
  const who = machine ? `the operator can apply on ${machine}` : "the person can apply";
  const kept = `${counted(count, "private change")} never reached the project. A patch is kept for ${KEPT_DAYS} days, which ${who} with: ${command}`;
  const named = left_out.slice(0, 5).map(({ path, reason }) => `${path} (${reason})`);
  const more = left_out.length > named.length ? ` and ${left_out.length - named.length} more` : "";
  return [
    has_commits && "Its git commits and branches are not kept.",
    named.length > 0 && `Not kept: ${named.join(", ")}${more}.`,
    file && kept,
  ]
    .filter(Boolean)
    .join(" ");
}

export function notKeptLine(error: unknown): string {
  return `Its private changes to the project, if it had any, could not be kept: ${asRefusal(error).message}`;
}
