/**
 * Picks the linked files to copy before a run, from the words of its code. Native code cannot write through a link,
 * `find -type f` and `grep -r` pass over one, and `cp -r` and `tar` take the link for the file.
 */
import { MB } from "../../core/text.ts";
import type { RawName } from "../../infra/files/folder.ts";
import { LARGE_BYTES } from "./layout.ts";
import type { Ledger } from "./ledger.ts";
import { namesOf, toText } from "./path-map.ts";

const MOST_BYTES = 256 * MB; // @limit viewNamedBytes
const BETWEEN_WORDS = /[^\p{L}\p{M}\p{N}._-]+/u;
// These read through a link as from a file, so the commonest uses of data cost no copy.
const ONLY_READS =
  /(?:\b(?:read|scan)_\w{1,20}|\bread[A-Z.]\w{1,20}|\bload(?:txt)?)\(\s*f?["'`][^"'`\n]{1,500}|\b(?:from|FROM) +'[^'\n]{1,500}|\b(?:cat|head|tail|wc) [^\n;|&<>]{1,500}/g;
const OPENS_READ_ONLY = /mode=ro|read_only ?= ?True|-readonly/;
const WALKS_FOLDERS =
  /\b(?:find|du|tar|rsync|rg|mv) |\b(?:cp|grep|zip)(?: +-\S{1,100}){0,9}? +-(?:[a-zA-Z]{0,9}[rRa]|-recursive)|\bmake_archive\(|\btarfile\b/;
const BESIDE_A_DATABASE = /(?:-wal|-shm|-journal|\.wal)$/;

const lastWordOf = (name: string) => name.split(BETWEEN_WORDS).findLast(Boolean) ?? "";

export class NamedLinks {
  private readonly byName = new Map<string, RawName[]>();
  private readonly byFolder = new Map<string, RawName[]>();

  /** `linked` may hold other entries than linked files. */
  constructor(
    private readonly ledger: Ledger,
    readonly linked: readonly RawName[],
  ) {
    const add = (index: Map<string, RawName[]>, name: string, path: RawName) => {
      const word = lastWordOf(name);
      if (!index.get(word)?.push(path)) index.set(word, [path]);
    };
    for (const path of linked) {
      const entry = ledger.get(path);
      if (entry?.type !== "linkedFile" || entry.isDependency) continue;
      const folders = namesOf(path).map(toText);
      add(this.byName, (folders.pop() ?? "").replace(BESIDE_A_DATABASE, ""), path);
      for (const folder of [".", ...folders]) add(this.byFolder, folder, path);
    }
  }

  /** The files that the code names come first, and then those in the folders that it walks. */
  usedBy(code: string): string[] {
    if (this.byName.size === 0) return [];
    const lines = code
      .replace(ONLY_READS, " ")
      .split("\n")
      .filter((line) => !OPENS_READ_ONLY.test(line));
    const found = (index: Map<string, RawName[]>, among: string[]) =>
      [...new Set(among.join(" ").split(BETWEEN_WORDS))].flatMap((word) => (word && index.get(word)) || []);
    const walking = lines.filter((line) => WALKS_FOLDERS.test(line));
    // A dot stands for the whole workdir only as an argument of its own, and not in `./src` or `f().name`.
    const walked = walking.map((line) => line.replace(/(?<![\s"'])\.(?!\w)|\.(?=\/\S)/g, " "));
    const paths = new Set([...found(this.byName, lines), ...found(this.byFolder, walked)]);
    if (paths.size === 0) return [];
    let room = MOST_BYTES;
    for (const [, { type, size }] of this.ledger.entries)
      if (type === "copy" && size > LARGE_BYTES) room -= size;
    const picked: string[] = [];
    for (const path of paths) {
      const size = this.ledger.get(path)?.size ?? 0;
      if (size > room) continue;
      room -= size;
      picked.push(toText(path));
    }
    return picked;
  }
}
