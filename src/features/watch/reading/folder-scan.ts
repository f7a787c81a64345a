import { statSync } from "node:fs";
import { attempt } from "../../../core/errors.ts";
import { pacer } from "../../../core/timing.ts";
import type { TranscriptFile } from "../transcripts/files.ts";
import { folderOf, type ScanObserver, type TranscriptFolder, type Walk } from "./transcript-folder.ts";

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

  constructor(private readonly folders: TranscriptFolder[]) {}

  async findAll(observer?: ScanObserver): Promise<TranscriptFile[]> {
    const found: Walk = { files: [], blanks: [], pace: pacer() };
    for (const folder of this.folders) {
      const entering = (path: string) => {
        observer?.entering(path);
        if (folder.holdsPlaces(path)) this.stamps.set(path, stampOf(path));
      };
      await folder.find(folder.root, {
        ...found,
        observer: { entering, note: (path) => observer?.note(path) },
      });
    }
    this.blanks = found.blanks.filter((path) => folderOf(this.folders, path)?.placeOf(path) === path);
    return found.files;
  }

  stillHolds(): boolean {
    return [...this.stamps].every(([folder, stamp]) => stamp !== undefined && stamp === stampOf(folder));
  }

  /** A session's files as they are now, given the paths at which it had any. A folder may have the session's name. */
  async findOf(sessionId: string, paths: string[]): Promise<TranscriptFile[]> {
    const found: Walk = { files: [], blanks: [], pace: pacer() };
    const named = [...this.stamps.keys()].map((folder) => `${folder}/${sessionId}`);
    const places = [...paths, ...this.blanks, ...named].flatMap(
      (path) => folderOf(this.folders, path)?.placeOf(path) ?? [],
    );
    for (const place of new Set(places)) {
      const folder = folderOf(this.folders, place);
      if (!folder?.holdsPlaces(place)) await folder?.find(place, found);
    }
    return found.files;
  }
}

/** A stamp that changes when the folder does. Undefined where it cannot be relied on. */
function stampOf(folder: string): string | undefined {
  const stats = attempt(() => statSync(folder, { throwIfNoEntry: false }));
  if (!stats?.isDirectory()) return "no folder";
  return Date.now() - stats.mtimeMs > CLOCK_GRAIN_MS
    ? `${stats.ino} ${stats.mtimeMs} ${stats.ctimeMs}`
    : undefined;
}
