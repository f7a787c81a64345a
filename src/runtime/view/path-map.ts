/** Paths in a view are raw names joined by slashes, from the top of the workdir. The top itself is "". */
import { type RawName, rawName, readableName } from "../../infra/files/folder.ts";

const NOT_ASCII = /[\u0080-\uffff]/;

export const toRaw = (text: string): RawName => (NOT_ASCII.test(text) ? rawName(text) : text);
export const toText = (raw: RawName): string => (NOT_ASCII.test(raw) ? readableName(raw) : raw);
export const below = (folder: RawName, name: RawName): RawName => (folder ? `${folder}/${name}` : name);
export const parentOf = (path: RawName): RawName => path.slice(0, Math.max(0, path.lastIndexOf("/")));
export const nameOf = (path: RawName): RawName => path.slice(path.lastIndexOf("/") + 1);
export const namesOf = (path: RawName): RawName[] => (path ? path.split("/") : []);

export function isAtOrBelow(path: RawName, folder: RawName): boolean {
  return folder === "" || (path.startsWith(folder) && (path[folder.length] ?? "/") === "/");
}

/** A map by path that also lists a folder's entries. */
export class PathMap<T> {
  private readonly byFolder = new Map<RawName, Map<RawName, T>>();
  size = 0;

  get(path: RawName): T | undefined {
    return this.byFolder.get(parentOf(path))?.get(nameOf(path));
  }

  set(path: RawName, value: T): void {
    const folder = parentOf(path);
    const entries = this.byFolder.get(folder) ?? new Map<RawName, T>();
    if (entries.size === 0) this.byFolder.set(folder, entries);
    this.size -= entries.size;
    this.size += entries.set(nameOf(path), value).size;
  }

  delete(path: RawName): void {
    const entries = this.byFolder.get(parentOf(path));
    if (entries?.delete(nameOf(path))) this.size--;
    if (entries?.size === 0) this.byFolder.delete(parentOf(path));
  }

  hasEntriesIn(folder: RawName): boolean {
    return this.byFolder.has(folder);
  }

  namesIn(folder: RawName): Iterable<RawName> {
    return this.byFolder.get(folder)?.keys() ?? [];
  }

  /** The folders with entries, at or below `top`. */
  folders(top: RawName): RawName[] {
    return [...this.byFolder.keys()].filter((folder) => isAtOrBelow(folder, top));
  }

  *[Symbol.iterator](): Generator<[RawName, T]> {
    for (const [folder, entries] of this.byFolder)
      for (const [name, value] of entries) yield [below(folder, name), value];
  }
}
