import { lstatSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { pacer } from "../../../core/timing.ts";

// Deep enough for subagents/workflows/ID, and for one more level that a later Claude Code may add.
const MOST_SUBAGENT_DEPTH = 4;

interface TranscriptPlace {
  path: string;
  /** The file's name without `.jsonl`. For a session's own file, this is the session's id. */
  name: string;
  projectFolder: string;
  isAgents: boolean;
  /** The session whose folder a subagent's file is in. */
  folderSession: string | undefined;
}

export interface TranscriptFile extends TranscriptPlace {
  inode: string;
  size: number;
  mtimeMs: number;
  bornMs: number;
}

export function projectFolderName(cwd: string): string {
  return cwd.replaceAll(/[^A-Za-z0-9]/g, "-");
}

/** An observer of a listing, which can then watch the same places for changes. */
export interface ScanObserver {
  /** Called before a folder is listed. The folder may not exist. */
  entering(folder: string): void;
  /** Called for a file that can change with no event in its folder, since it has another name too. */
  note(path: string): void;
}

export interface Route {
  projectFolders: string[];
  entriesOf(folder: string): string[];
  observer?: ScanObserver | undefined;
}

/** Every transcript with something in it, at or under the entries that `entriesOf` gives for each project's folder. */
export async function findTranscripts(
  projects: string,
  { projectFolders, entriesOf, observer }: Route,
): Promise<TranscriptFile[]> {
  const pace = pacer();
  const found: TranscriptFile[] = [];
  async function visit(
    folder: string,
    projectFolder: string,
    folderSession: string | undefined,
    depth: number,
  ): Promise<void> {
    if (depth > 0) observer?.entering(folder);
    for (const entry of depth === 0 ? entriesOf(folder) : namesStillIn(folder)) {
      const path = `${folder}/${entry}`;
      if (!entry.includes(".") && depth < MOST_SUBAGENT_DEPTH) {
        await visit(
          folderSession ? path : `${path}/subagents`,
          projectFolder,
          folderSession ?? entry,
          depth + 1,
        );
      }
      if (!/^[^.]+\.jsonl$/.test(entry)) continue;
      const isAgents = folderSession !== undefined || entry.startsWith("agent-");
      const name = entry.slice(0, -".jsonl".length);
      const file = lookAgain({ path, name, projectFolder, isAgents, folderSession }, observer);
      if (file) found.push(file);
    }
    await pace();
  }
  for (const projectFolder of projectFolders)
    await visit(join(projects, projectFolder), projectFolder, undefined, 0);
  return found;
}

/** Claude Code moves and deletes files at any time. */
export function namesStillIn(folder: string): string[] {
  try {
    return statSync(folder, { throwIfNoEntry: false })?.isDirectory() ? readdirSync(folder) : [];
  } catch {
    return [];
  }
}

/** The file as it is now. Undefined when it is gone or empty. */
export function lookAgain(place: TranscriptPlace, observer?: ScanObserver): TranscriptFile | undefined {
  try {
    const own = lstatSync(place.path, { throwIfNoEntry: false });
    if (own && (own.isSymbolicLink() || own.nlink > 1)) observer?.note(place.path);
    const stats = own?.isSymbolicLink() ? statSync(place.path, { throwIfNoEntry: false }) : own;
    if (!stats?.isFile() || stats.size === 0) return undefined;
    const { ino, size, mtimeMs, birthtimeMs } = stats;
    // Spreading the place would cost as much as the stat.
    const { path, name, projectFolder, isAgents, folderSession } = place;
    const [inode, bornMs] = [String(ino), birthtimeMs || mtimeMs];
    return { path, name, projectFolder, isAgents, folderSession, inode, size, mtimeMs, bornMs };
  } catch {
    return undefined;
  }
}

export function hasContent(path: string): boolean {
  return lookAtPath(path) !== undefined;
}

export function lookAtPath(path: string): TranscriptFile | undefined {
  return lookAgain({ path, name: "", projectFolder: "", isAgents: false, folderSession: undefined });
}
