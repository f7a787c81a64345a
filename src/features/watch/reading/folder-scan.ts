import { statSync } from "node:fs";
import { relative } from "node:path";
import { attempt } from "../../../core/errors.ts";
import {
  findTranscripts,
  namesStillIn,
  type ScanObserver,
  type TranscriptFile,
} from "../transcripts/files.ts";

// A folder that changed this recently can change again and keep its modification time.
const CLOCK_GRAIN_MS = 2000;

/**
 * One listing of all the transcripts. Until a folder gains or loses an entry, one session's files can be checked
 * alone.
 */
export class FolderScan {
  private readonly stamps = new Map<string, string | undefined>();
  /** Files that were empty. Any of them may turn out to be a session's subagent. */
  private blanks: string[] = [];

  constructor(private readonly projects: string) {}

  async findAll(observer?: ScanObserver): Promise<TranscriptFile[]> {
    const listed: string[] = [];
    const enter = (folder: string) => {
      observer?.entering(folder);
      this.stamps.set(folder, stampOf(folder));
      return namesStillIn(folder);
    };
    const entriesOf = (folder: string) => {
      const entries = enter(folder);
      for (const entry of entries) if (entry.endsWith(".jsonl")) listed.push(`${folder}/${entry}`);
      return entries;
    };
    const files = await findTranscripts(this.projects, {
      projectFolders: enter(this.projects),
      entriesOf,
      observer,
    });
    const found = new Set(files.map(({ path }) => path));
    this.blanks = listed.filter((path) => !found.has(path));
    return files;
  }

  stillHolds(): boolean {
    return [...this.stamps].every(([folder, stamp]) => stamp !== undefined && stamp === stampOf(folder));
  }

  /** A session's files as they are now, given the paths at which it had any. */
  findOf(sessionId: string, paths: string[]): Promise<TranscriptFile[]> {
    const entries = [...paths, ...this.blanks].flatMap(
      (path) => relative(this.projects, path).split("/")[1] ?? [],
    );
    const wanted = [...new Set([sessionId, ...entries])];
    return findTranscripts(this.projects, {
      projectFolders: namesStillIn(this.projects),
      entriesOf: () => wanted,
    });
  }
}

/** A stamp that changes when the folder does. Undefined where it cannot be relied on. */
function stampOf(folder: string): string | undefined {
  const stats = attempt(() => statSync(folder));
  if (stats && !stats.isDirectory()) return "no folder";
  return stats && Date.now() - stats.mtimeMs > CLOCK_GRAIN_MS
    ? `${stats.ino} ${stats.mtimeMs} ${stats.ctimeMs}`
    : undefined;
}
