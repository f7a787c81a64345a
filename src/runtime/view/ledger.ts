/** What the view has put into the workdir. The ledger is a log that holds for this machine's files only, and can be rebuilt. */
import { appendFileSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { DRAFT_SUFFIX } from "../../core/durable.ts";
import { attempt, unless } from "../../core/errors.ts";
import type { RawName } from "../../infra/files/folder.ts";
import { PathMap } from "./path-map.ts";

const FORMAT = 1;
const SPARE_LINES = 1000;

/** What the project had at a path. */
export interface Version {
  /** A "link" is one of the project's own. The last three are shown as links to the real path. */
  type: "folder" | "copy" | "link" | "linkedFile" | "linkedFolder" | "granted";
  size: number;
  mtimeMs: number;
  mode: number;
  /** A file's hash, or "" for one that was never read. For a link, its target in the project. */
  content: string;
  /** Where a link leads in the view. For a relocated copy, the workdir that it names. */
  target?: RawName | undefined;
  isDependency?: boolean | undefined;
}

export interface Entry extends Version {
  /** The stamp of the project's file, or "" if that file must be read again to be sure of it. */
  source: string;
  /** The stamp of what is in the workdir. */
  stamp: string;
  /** The stamp was taken so soon after a write that another write might not move it. */
  isRecent?: boolean | undefined;
}

export const FOLDER: Entry = {
  type: "folder",
  size: 0,
  mtimeMs: 0,
  mode: 0,
  content: "",
  source: "",
  stamp: "",
};

/** An entry, its removal, a path that is about to be written, or the end of those writes. */
type Line = [RawName, Entry] | [RawName] | { writing: RawName } | "written";

export class Ledger {
  readonly entries = new PathMap<Entry>();
  /** The paths that were being written when the log ended. Whatever lies there is ours, and may be half made. */
  readonly unfinished = new Set<RawName>();
  /** Names the folders that the entries are about. */
  identity = "";
  /** Grows with each change to the entries. */
  revision = 0;
  onChange = (_before: Entry | undefined, _after: Entry | undefined) => {};
  /** Whether the log names writes that it does not yet call finished. */
  isWriting = false;
  private unsaved: Line[] = [];
  private lines = 0;
  private isTorn = false;

  constructor(private readonly file: string) {
    const [head = "", ...rest] = (unless(["ENOENT"], () => readFileSync(file, "utf8")) ?? "").split("\n");
    const { format, identity } = attempt(() => JSON.parse(head)) ?? {};
    if (format !== FORMAT) return;
    this.identity = identity;
    this.isTorn = Boolean(rest.pop());
    for (const text of rest) {
      const batch: unknown = attempt(() => JSON.parse(text));
      if (Array.isArray(batch)) for (const line of batch) this.replay(line);
      // Damage may hide any entry, so the others are checked as after a swap.
      else this.identity = "";
    }
  }

  get(path: RawName): Entry | undefined {
    return this.entries.get(path);
  }

  set(path: RawName, entry: Entry): void {
    this.onChange(this.entries.get(path), entry);
    this.entries.set(path, entry);
    this.unsaved.push([path, entry]);
    this.revision++;
  }

  delete(path: RawName): void {
    const entry = this.entries.get(path);
    if (!entry) return;
    this.onChange(entry, undefined);
    this.entries.delete(path);
    this.unsaved.push([path]);
    this.revision++;
  }

  /** Call it before writing at a path, or below it, where nothing is the session's own. */
  willWrite(path: RawName): void {
    this.append([{ writing: path }]);
    this.isWriting = true;
  }

  save(): void {
    if (this.unsaved.length === 0 && !this.isWriting) return;
    if (this.lines > 2 * this.entries.size + SPARE_LINES) this.rewrite(this.identity);
    else this.append([...this.unsaved, "written"]);
    this.unsaved = [];
    this.isWriting = false;
  }

  rewrite(identity: string): void {
    const head = JSON.stringify({ format: FORMAT, identity });
    const draft = this.file + DRAFT_SUFFIX;
    writeFileSync(draft, `${head}\n${JSON.stringify([...this.entries])}\n`, { mode: 0o600 });
    renameSync(draft, this.file);
    this.unfinished.clear();
    Object.assign(this, { identity, lines: this.entries.size, unsaved: [], isTorn: false });
  }

  /** A batch is one line, so it counts whole or not at all. */
  private append(batch: Line[]): void {
    if (this.isTorn) this.rewrite(this.identity);
    this.isTorn = true;
    appendFileSync(this.file, `${JSON.stringify(batch)}\n`);
    this.isTorn = false;
    this.lines += batch.length;
  }

  private replay(line: Line): void {
    this.lines++;
    if (line === "written") this.unfinished.clear();
    else if (!Array.isArray(line)) this.unfinished.add(line.writing);
    else if (line[1]) this.entries.set(line[0], line[1]);
    else this.entries.delete(line[0]);
  }
}
