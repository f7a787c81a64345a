import { foldCase } from "../../core/letter-case.ts";
import { type Folder, type RawName, rawName, readableName } from "./folder.ts";

const MOST_LISTINGS = 16;
/** By a folder's inode and times, so that a thousand changed files in it do not list it a thousand times. */
const listings = new Map<string, Set<RawName>>();

/** The name as the folder lists it. A file system that ignores case finds README.md when asked for readme.md. */
export function spellingOf(folder: Folder, name: RawName): RawName {
  const text = readableName(name);
  const others = [text.toUpperCase(), text.toLowerCase(), text.normalize("NFD"), text.normalize("NFC")];
  const other = others.find((one) => one !== text);
  if (!other || !folder.stat(rawName(other))) return name;
  const { dev, ino, mtimeMs, ctimeMs } = folder.stats();
  const state = `${dev} ${ino} ${mtimeMs} ${ctimeMs}`;
  if (listings.get(state)?.has(name)) return name;
  const names = folder.names();
  if (listings.size >= MOST_LISTINGS) listings.clear();
  listings.set(state, new Set(names));
  if (names.includes(name)) return name;
  const listed = names.find((one) => foldCase(readableName(one)) === foldCase(text));
  return listed !== undefined && folder.stat(name) ? listed : name;
}
