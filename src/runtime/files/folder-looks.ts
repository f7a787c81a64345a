import type { Stats, WatchEventType } from "node:fs";
import { unless } from "../../core/errors.ts";
import { pacer } from "../../core/timing.ts";
import { ENTRY_CHANGED, Folder, type RawName } from "../../infra/files/folder.ts";
import { type FolderWatch, SETTLED_MS, watchTree } from "../../infra/files/folder-watch.ts";

type Listener = (event: WatchEventType, name: RawName) => void;
type Seen = Pick<Stats, "ino" | "birthtimeMs" | "mode" | "size" | "ctimeMs">;

interface Watched {
  listener: Listener;
  entries: Map<RawName, Seen>;
  /** The folder's own state at its last listing, if that was old enough to trust. */
  listed?: Seen | undefined;
}

/**
 * Gives a tree's folders the events that inotify would, on a system whose own come late or never. It compares each
 * entry with what it last saw there. The system's events only say where to look sooner, so no change is told twice.
 */
export class FolderLooks {
  /** By folder: "" for the root, and otherwise a path that ends in a slash. */
  private readonly watched = new Map<RawName, Watched>();
  private readonly hints: FolderWatch | undefined;

  constructor(private readonly root: string) {
    this.hints = watchTree(root, (path) => {
      const cut = path.lastIndexOf("/") + 1;
      this.compare(path.slice(0, cut), path.slice(cut));
    });
  }

  /** Throws where the folder cannot be listed. */
  watch(folder: Folder, prefix: RawName, listener: Listener): FolderWatch {
    const watched: Watched = { listener, entries: new Map() };
    for (const name of folder.names()) {
      const stats = folder.stat(name);
      if (stats) watched.entries.set(name, seenOf(stats));
    }
    // A folder that is watched afresh still owes the changes since its last look.
    this.compare(prefix);
    this.watched.set(prefix, watched);
    return { close: () => this.watched.get(prefix) === watched && this.watched.delete(prefix) };
  }

  /** Tells every change that was made before the call. */
  async look(): Promise<void> {
    const pace = pacer();
    for (const prefix of [...this.watched.keys()]) {
      this.compare(prefix);
      await pace();
    }
  }

  close(): void {
    this.hints?.close();
  }

  private compare(prefix: RawName, only?: RawName): void {
    const watched = this.watched.get(prefix);
    if (!watched) return;
    const { entries, listener } = watched;
    const events: Parameters<Listener>[] = [];
    const compareIn = (folder: Folder) => {
      const listed = only ? new Set([only]) : namesIfChanged(folder, watched);
      const known = only ? [] : entries.keys();
      for (const name of listed ? new Set([...known, ...listed]) : known) {
        const stats = !listed || listed.has(name) ? folder.stat(name) : undefined;
        const event = eventBetween(entries.get(name), stats);
        if (!event) continue;
        if (stats) entries.set(name, seenOf(stats));
        else entries.delete(name);
        events.push([event, name]);
      }
    };
    unless(ENTRY_CHANGED, () => Folder.openBelow(this.root, prefix.split("/").slice(0, -1)).use(compareIn));
    for (const event of events) listener(...event);
  }
}

/** Undefined where no name has come or gone since the last listing. */
function namesIfChanged(folder: Folder, watched: Watched): Set<RawName> | undefined {
  const stats = folder.stats();
  if (watched.listed?.ino === stats.ino && watched.listed.ctimeMs === stats.ctimeMs) return undefined;
  const isSettled = Date.now() - stats.ctimeMs > SETTLED_MS;
  const names = new Set(folder.names());
  watched.listed = isSettled ? seenOf(stats) : undefined;
  return names;
}

function seenOf({ ino, birthtimeMs, mode, size, ctimeMs }: Stats): Seen {
  return { ino, birthtimeMs, mode, size, ctimeMs };
}

/** A folder's own times move with its entries, which have events of their own. */
function eventBetween(before: Seen | undefined, now: Stats | undefined): WatchEventType | undefined {
  if (before?.ino !== now?.ino) return "rename";
  if (!before || !now) return undefined;
  if (now.isDirectory())
    return before.mode === now.mode && before.birthtimeMs === now.birthtimeMs ? undefined : "rename";
  // Setting a file's time back moves its birth back too on macOS. Only a later birth is another file's.
  if (now.birthtimeMs > before.birthtimeMs) return "rename";
  return before.ctimeMs === now.ctimeMs && before.size === now.size ? undefined : "change";
}
