import { type FSWatcher, lstatSync, type Stats, statSync, watch } from "node:fs";
import { basename, dirname } from "node:path";
import { setImmediate } from "node:timers/promises";
import { attempt, errnoOf } from "../../../core/errors.ts";
import { isOnLocalDisk } from "../../../core/file-systems.ts";
import { isWithin } from "../../../core/paths.ts";
import { pacer } from "../../../core/timing.ts";
import { processTable } from "../../../infra/processes/processes.ts";
import type { TranscriptFile } from "../transcripts/files.ts";
import { folderOf, type ScanObserver, type TranscriptFolder, type Walk } from "./transcript-folder.ts";

// Beyond this many changed places, one listing of everything is quicker.
const MOST_PLACES = 1000;
const RETRY_MS = 5 * 60_000;

// Every chat has a server, and editors need watches too.
const SHARE_OF_WATCHES = 1 / 16;

export interface InotifyLimits {
  watches: number;
  /** Node drops the kernel's notice that its queue overflowed. No event can have been lost before this many came. */
  events: number;
}

/** How far we may use inotify. Zero on other systems, whose events come some time after the change. */
export function inotifyLimits(): InotifyLimits {
  const limit = (name: string) => Number(processTable.kernelSetting(`fs/inotify/${name}`)) || 0;
  return { watches: limit("max_user_watches") * SHARE_OF_WATCHES, events: limit("max_queued_events") / 2 };
}

/**
 * The kernel queues an event before the call that causes it returns, and each poll of the event loop empties that queue. The
 * first wait ends the turn that is under way, whose poll may have been too early.
 */
export async function eventsSoFar(): Promise<void> {
  await setImmediate();
  await setImmediate();
}

/**
 * Says where transcripts may have changed, from the kernel's events. A place is a file, or a folder with all
 * that is under it. Each folder is watched before it is listed, so no change falls between the two.
 *
 * Without the feed each list looks at every file, which takes 25 ms of CPU in place of 10 at 700 chats. A recursive
 * `fs.watch` will not do: on Linux it takes a watch for each file, and cannot say when it has missed a change.
 */
export class ChangeFeed implements ScanObserver {
  private readonly watchers = new Map<string, FSWatcher[]>();
  private readonly changed = new Set<string>();
  private readonly localDevices = new Set<number>();
  /** The watches and events still allowed. Undefined while the feed is closed. */
  private left: InotifyLimits | undefined;
  private allowedEvents = 0;
  /** What each of the agents' folders was when the feed opened. */
  private roots = new Map<string, Stats | undefined>();
  private retryAt = 0;

  constructor(
    private readonly folders: TranscriptFolder[],
    private readonly allowed = inotifyLimits,
  ) {}

  get isOpen(): boolean {
    return this.left !== undefined;
  }

  /** Starts afresh. The caller then lists everything, with what this returns as its lookout. */
  async open(): Promise<ScanObserver | undefined> {
    this.close();
    if (performance.now() < this.retryAt) return undefined;
    // A watch that ends leaves an event in the queue.
    await eventsSoFar();
    this.roots = new Map(this.folders.map(({ root }) => [root, rootAt(root)]));
    this.left = this.allowed();
    this.allowedEvents = this.left.events;
    return this;
  }

  close(): void {
    for (const place of this.watchers.keys()) this.unwatch(place);
    this.changed.clear();
    this.localDevices.clear();
    this.left = undefined;
  }

  /** Every place that has changed since it was listed, up to this moment. Undefined when that is not known. */
  async take(): Promise<string[] | undefined> {
    if (!this.left) return undefined;
    await eventsSoFar();
    const { left, changed } = this;
    const hasSameRoots = [...this.roots].every(([path, before]) => {
      const now = rootAt(path);
      return now?.dev === before?.dev && now?.ino === before?.ino;
    });
    if (!left || left.events <= 0 || !hasSameRoots || changed.size > MOST_PLACES) return undefined;
    const places = [...changed].filter((place) => !hasAncestorIn(changed, place));
    changed.clear();
    left.events = this.allowedEvents;
    return places;
  }

  /** Lists the places, and watches what they are now. */
  async findAt(places: string[]): Promise<TranscriptFile[]> {
    const found: Walk = { files: [], blanks: [], observer: this, pace: pacer() };
    for (const place of places) {
      const folder = folderOf(this.folders, place);
      const stale = folder?.holdsPlaces(place)
        ? [...this.watchers.keys()].filter((one) => isWithin(one, place))
        : [place];
      for (const one of stale) this.unwatch(one);
      await folder?.find(place, found);
    }
    return found.files;
  }

  entering(path: string): void {
    if (!this.left) return;
    const isOnlyEntry = folderOf(this.folders, path)?.isOnlyEntry(path);
    if (isOnlyEntry && !this.folderAt(dirname(path))) return;
    // One watch is enough for both: the folder above matters only until it has this entry.
    if (isOnlyEntry && !this.folderAt(path)) this.watch(dirname(path));
    this.watch(path);
  }

  /** The next `take` includes the path's place. */
  note(path: string): void {
    if (this.left) this.changed.add(this.placeOf(path));
  }

  private watch(folder: string): void {
    const { left } = this;
    const stats = this.roots.has(folder) ? this.roots.get(folder) : this.folderAt(folder);
    if (!left || !stats) return;
    const isLocal = this.localDevices.has(stats.dev) || isOnLocalDisk(folder);
    if (!isLocal || left.watches < 1) {
      this.giveUp();
      return;
    }
    this.localDevices.add(stats.dev);
    try {
      const watcher = watch(folder, { persistent: false }, (_, name) => this.onEvent(folder, name));
      const place = this.placeOf(folder);
      this.watchers.set(place, [
        ...(this.watchers.get(place) ?? []),
        watcher.on("error", () => this.close()),
      ]);
      left.watches--;
    } catch (error) {
      const isOfThisFolder = ["ENOENT", "ENOTDIR", "EACCES"].includes(errnoOf(error) ?? "");
      if (isOfThisFolder && !this.roots.has(folder)) this.note(folder);
      else this.giveUp();
    }
  }

  private onEvent(folder: string, name: string | null): void {
    if (!this.left) return;
    this.left.events--;
    // What happens to a watched folder itself comes under its own name.
    const isOfFolder = name === null || name === basename(folder);
    if (isOfFolder && this.roots.has(folder)) this.close();
    else this.note(isOfFolder ? folder : `${folder}/${name}`);
  }

  /** A link can come to lead elsewhere with no event, so what is behind one is listed every time. */
  private folderAt(path: string): Stats | undefined {
    const stats = attempt(() => lstatSync(path, { throwIfNoEntry: false }));
    if (stats?.isSymbolicLink()) this.note(path);
    return stats?.isDirectory() ? stats : undefined;
  }

  private unwatch(place: string): void {
    for (const watcher of this.watchers.get(place) ?? []) {
      watcher.close();
      if (!this.left) continue;
      this.left.watches++;
      this.left.events--;
    }
    this.watchers.delete(place);
  }

  private giveUp(): void {
    this.close();
    this.retryAt = performance.now() + RETRY_MS;
  }

  /** An only entry shares its place with the folder above, since they share a watch. */
  private placeOf(path: string): string {
    const folder = folderOf(this.folders, path);
    const place = folder?.placeOf(path) ?? path;
    return folder?.isOnlyEntry(place) ? dirname(place) : place;
  }
}

function rootAt(path: string): Stats | undefined {
  return attempt(() => statSync(path, { throwIfNoEntry: false }));
}

function hasAncestorIn(places: Set<string>, path: string): boolean {
  const parent = dirname(path);
  return parent !== path && (places.has(parent) || hasAncestorIn(places, parent));
}
