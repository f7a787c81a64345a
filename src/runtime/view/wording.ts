/** What results say about the view. */
import { counted, quote } from "../../core/text.ts";
import { SHELF } from "./departures.ts";

const MOST_NAMED = 3;

function named(paths: string[]): string {
  const more = paths.length - MOST_NAMED;
  return paths.slice(0, MOST_NAMED).map(quote).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

/** Undefined if there is nothing private to tell of. A throw-away run has no session to apply. */
export function privateLine(
  sessionId: string | undefined,
  paths: string[],
  changedRefs = false,
): string | undefined {
  if (paths.length === 0 && !changedRefs) return undefined;
  const what = [paths.length > 0 && named(paths), changedRefs && "git's refs"].filter(Boolean).join(" and ");
  if (!sessionId) return `The change to ${what} was private to this run: the project is as it was.`;
  const commits = changedRefs ? " the files, not commits," : " it";
  return `The change to ${what} is private to this session. The person applies${commits} with: sessionwell apply ${sessionId}`;
}

export function ignoredLine(paths: string[]): string | undefined {
  return paths.length > 0
    ? `The change to ${named(paths)} is private, and git ignores it, so no apply takes it.`
    : undefined;
}

export function conflictLine(paths: string[]): string {
  return `Conflict: both the project and this session have changed ${named(paths)}. The session keeps its own version.`;
}

export function shelvedLine(paths: string[]): string {
  return `A write grant now makes ${named(paths)} real. What the session had privately there is kept in ${SHELF}/, and session_changes still lists it.`;
}

export function unlinkedGrantLine(paths: string[]): string {
  return `Code removed the workdir's link to the granted ${named(paths)}, so the real one is untouched and what was written in its place is private. The next run has the link again: write into it, without removing or replacing it.`;
}

export function unreadableLine(paths: string[]): string {
  return `The workdir lacks the project's ${named(paths)}: a file does not show if it cannot be read, or if its name is not UTF-8.`;
}

export function uncheckedLine(reason: string): string {
  return `What this run changed in the workdir could not be checked, and any change is private. ${reason}`;
}

export function missingProjectLine(project: string): string {
  return `The project ${project} is missing, so the workdir keeps the files that it last saw, and its links to large files and packages lead nowhere.`;
}

export function behindLine(paths: string[], isFull: boolean): string {
  const why = isFull ? "the disk is full" : "something of the session's is in the way, or is locked";
  return `The project's ${named(paths)} could not be brought into the workdir, because ${why}.`;
}

export function linkedLine(files: string[], folders: string[]): string | undefined {
  const parts = [
    files.length > 0 && `${counted(files.length, "file")} (${named(files)})`,
    folders.length > 0 && `${counted(folders.length, "folder")} (${named(folders)})`,
  ].filter(Boolean);
  if (parts.length === 0) return undefined;
  return `Too large to copy, so shown as links to the project: ${parts.join(" and ")}. Each becomes a private copy when code writes to it.`;
}
