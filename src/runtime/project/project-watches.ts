import { errnoOf } from "../../core/errors.ts";
import { isOnLocalDisk } from "../../core/file-systems.ts";
import { type FolderWatch, possibleOverflows, watchFolder } from "../../infra/files/folder-watch.ts";
import { processTable } from "../../infra/processes/processes.ts";

// The user's watches are shared with other sessions, and with the person's editor and dev server.
const SHARE_OF_WATCHES = 16; // @limit shareOfWatches
const MOST_EVENTS = 64;

/** By folder: the names that had an event, or "all". */
export type Stirred = Map<string, Set<string> | "all">;

/** Says which of a project's folders have stirred, for those that can be watched. */
export class ProjectWatches {
  private readonly watches = new Map<string, FolderWatch>();
  private readonly isLocal = new Map<number, boolean>();
  private stirred: Stirred = new Map();
  private overflows = possibleOverflows();

  constructor(
    private readonly onName: (folder: string, name: string) => void,
    private most?: number,
  ) {}

  /** Begins afresh, since another folder may have taken the name. False where the folder cannot be watched. */
  add(folder: string, path: string, device: number): boolean {
    this.remove(folder);
    this.most ??= Number(processTable.kernelSetting("fs/inotify/max_user_watches") ?? 0) / SHARE_OF_WATCHES;
    if (this.watches.size >= this.most || !this.hasTimelyEvents(path, device)) return false;
    let events = 0;
    let names: Set<string> | undefined;
    const onEvent = (_event: string, name: string | null) => {
      if (!names || this.stirred.get(folder) !== names) [names, events] = [new Set(), 0];
      if (name) this.onName(folder, name);
      // A busy folder loses its watch until the next look, so that a growing log never keeps an idle session awake.
      if (!name || name === "." || ++events > MOST_EVENTS) this.giveUp(folder);
      else this.stirred.set(folder, names.add(name));
    };
    try {
      this.watches.set(folder, watchFolder(`${path}/.`, "utf8", onEvent));
      return true;
    } catch (error) {
      if (["ENOSPC", "EMFILE"].includes(errnoOf(error) ?? "")) this.giveBackHalf();
      return false;
    }
  }

  remove(folder: string): void {
    this.watches.get(folder)?.close();
    this.watches.delete(folder);
  }

  take(): Stirred {
    if (this.overflows !== possibleOverflows())
      for (const folder of this.watches.keys()) this.stirred.set(folder, "all");
    this.overflows = possibleOverflows();
    const taken = this.stirred;
    this.stirred = new Map();
    return taken;
  }

  private giveUp(folder: string): void {
    this.remove(folder);
    this.stirred.set(folder, "all");
  }

  /** The user has no watch left, and other programs cannot do without. */
  private giveBackHalf(): void {
    this.most = this.watches.size >> 1;
    for (const folder of [...this.watches.keys()].slice(this.most)) this.giveUp(folder);
  }

  /** Only inotify has queued an event by the time that the write returns. */
  private hasTimelyEvents(path: string, device: number): boolean {
    if (!this.isLocal.has(device)) this.isLocal.set(device, isOnLocalDisk(path));
    return this.isLocal.get(device) === true;
  }
}
