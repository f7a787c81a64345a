import { statSync } from "node:fs";
import { basename, join } from "node:path";
import { namesIn } from "../../core/paths.ts";
import type { DiskUsage, Leftover, SessionDisk, StorageDevice } from "../../device/storage-device.ts";
import { rawName } from "../../infra/files/folder.ts";
import { bytesOnDisk, measureTrees, removeTree } from "../../infra/files/trees.ts";
import { DATABASE_FILE, RECORDS_FOLDER } from "../../infra/home/home.ts";
import { CHECKPOINT_FOLDERS, FILE_FOLDERS, JOURNAL_FILE } from "../files/session-folder.ts";
import { UNDO_FOLDER } from "../undo/point-store.ts";
import { abandonedTransfers, removeRuntime, unusedRuntimes } from "./leftovers.ts";
import type { LocalSessions } from "./local-sessions.ts";

const SLICE_MS = 20;
const SAVED_FOLDERS = [...CHECKPOINT_FOLDERS, UNDO_FOLDER];

export class LocalStorage implements StorageDevice {
  constructor(
    private readonly home: string,
    private readonly sessions: LocalSessions,
  ) {}

  async usage(): Promise<DiskUsage> {
    const sessions: DiskUsage["sessions"] = {};
    for (const sessionId of this.sessions.ids()) sessions[sessionId] = await this.sessionDisk(sessionId);
    const total = (kind: keyof SessionDisk) =>
      Object.values(sessions).reduce((sum, disk) => sum + disk[kind], 0);
    const inHome = (kind: string) => measure(this.home, (name) => kindOf(name) === kind);
    const kinds = {
      session_files: total("session_files"),
      checkpoints: total("checkpoints"),
      run_output: total("run_output"),
      snapshots: await inHome("snapshots"),
      database: await inHome("database"),
      runtime: await inHome("runtime"),
      other: await inHome("other"),
    };
    return { kinds, sessions };
  }

  async sessionDisk(sessionId: string): Promise<SessionDisk> {
    const { path, view, ledger } = this.sessions.folderOf(sessionId);
    const files = [...FILE_FOLDERS, basename(view), basename(ledger)];
    return {
      session_files: await measure(path, (name) => files.includes(name)),
      checkpoints: await measure(path, (name) => SAVED_FOLDERS.includes(name)),
      run_output: await measure(path, (name) => !SAVED_FOLDERS.includes(name) && !files.includes(name)),
    };
  }

  async lastWorkAt(sessionId: string): Promise<string | undefined> {
    const journal = join(this.sessions.folderOf(sessionId).path, JOURNAL_FILE);
    return statSync(journal, { throwIfNoEntry: false })?.mtime.toISOString();
  }

  async leftovers(): Promise<Leftover[]> {
    const { expiredPatches } = await import("../changes/kept-patches.ts");
    const paths = [
      ...abandonedTransfers(this.home),
      ...expiredPatches(this.home),
      ...(await unusedRuntimes(this.home, this.sessions)),
    ];
    const found: Leftover[] = [];
    for (const path of paths) found.push({ path, bytes: await sizeOf(join(this.home, path)) });
    return found;
  }

  async removeLeftovers(): Promise<Leftover[]> {
    const { Applies } = await import("../changes/applies.ts");
    await Applies.tidyLock(this.home);
    const found = await this.leftovers();
    for (const { path } of found)
      await (path.startsWith("runtime/") ? removeRuntime : removeTree)(join(this.home, path));
    return found;
  }
}

function kindOf(nameInHome: string): string {
  if (nameInHome === "snapshots" || nameInHome === "blobs") return "snapshots";
  if (nameInHome.startsWith(DATABASE_FILE) || nameInHome === RECORDS_FOLDER) return "database";
  return nameInHome === "sessions" || nameInHome === "runtime" ? nameInHome : "other";
}

async function sizeOf(path: string): Promise<number> {
  const stats = statSync(path, { throwIfNoEntry: false });
  return stats?.isFile() ? bytesOnDisk(stats) : measure(path, () => true);
}

function measure(folder: string, counts: (name: string) => boolean): Promise<number> {
  const others = namesIn(folder).filter((name) => !counts(name));
  return measureTrees([folder], SLICE_MS, new Set(others.map((name) => rawName(name))));
}
