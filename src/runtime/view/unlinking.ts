/** Turns the view's links to the real project into private copies, so that code can write there. */
import { mkdirSync, readdirSync, unlinkSync } from "node:fs";
import { posix } from "node:path";
import { attempt, Refusal, unless } from "../../core/errors.ts";
import { formatBytes, quote } from "../../core/text.ts";
import { pacer } from "../../core/timing.ts";
import { ENTRY_CHANGED, type Folder, type RawName } from "../../infra/files/folder.ts";
import { MOST_DEPTH } from "../../snapshots/capture.ts";
import { openFolder, targetOf, withFile } from "./contents.ts";
import type { Examiner } from "./examiner.ts";
import { LARGE_BYTES, type Layout } from "./layout.ts";
import { type Entry, FOLDER } from "./ledger.ts";
import type { LinkedFiles } from "./linked-files.ts";
import { below, nameOf, namesOf, parentOf, toRaw, toText } from "./path-map.ts";
import { entryOf, placeCopy, placeLink, replacing } from "./placing.ts";
import type { StoredView } from "./stored-view.ts";

/** Folders that hold packages, as against being one. */
const HOLDS_PACKAGES = /^(node_modules|site-packages|\.pnpm|\.store|@.*)$/;

export class Unlinker {
  private readonly pace = pacer();

  constructor(
    private readonly stored: StoredView,
    private readonly examiner: Examiner,
    private readonly layout: Layout,
    private readonly files: LinkedFiles,
    /** The bytes that the session may still use. */
    private room: number,
  ) {}

  /** `given` is relative to the workdir. Returns the links that were replaced. */
  async unlink(given: string): Promise<RawName[]> {
    const place = attempt(() => this.files.resolve(given));
    if (!place?.isReal) return [];
    const moved = this.replaceMoved(given, place.path);
    return moved ? [moved] : this.replaceAlong(place.path);
  }

  /** A link to a file that code has moved or copied becomes a file of the session's own. */
  private replaceMoved(given: string, origin: RawName): RawName | undefined {
    const parent = attempt(() => this.files.resolve(posix.dirname(given)));
    if (parent?.isReal !== false || this.files.isGranted(origin)) return undefined;
    const path = below(parent.path, toRaw(posix.basename(given)));
    const copyTo = (to: Folder) =>
      targetOf(to, nameOf(path)) === this.examiner.realPathOf(origin) &&
      openFolder(this.files.project, parentOf(origin))?.use((from) =>
        withFile(from, nameOf(origin), (fd, source) => {
          this.takeRoom(path, source.size);
          return replacing(to, nameOf(path), (draft) => placeCopy(to, draft, fd, source));
        }),
      );
    return path !== origin && openFolder(parent.root, parent.path)?.use(copyTo) ? path : undefined;
  }

  /** `path` passes through no link but ours. */
  private async replaceAlong(path: RawName): Promise<RawName[]> {
    const replaced: RawName[] = [];
    let place = "";
    for (const name of namesOf(path)) {
      place = below(place, name);
      if (this.stored.ledger.get(place)?.type === "granted") break;
      if (await this.replace(place)) replaced.push(place);
    }
    return replaced;
  }

  private async replace(path: RawName): Promise<boolean> {
    const [to, from] = [this.stored.folder.workdir, this.files.project].map((root) =>
      openFolder(root, parentOf(path)),
    );
    try {
      const name = nameOf(path);
      if (!to || !from || targetOf(to, name) !== this.examiner.realPathOf(path)) return false;
      if (this.files.isClosed(path)) return false;
      const isDependency = this.stored.ledger.get(path)?.isDependency;
      if (!from.stat(name)?.isDirectory()) return this.replaceFile(to, from, path, isDependency);
      this.stored.ledger.willWrite(path);
      unlinkSync(to.pathOf(name));
      // Node finds a package's other files from the real path of each, so a package is copied whole.
      await this.fill(to, from, path, isDependency, Boolean(isDependency) && !HOLDS_PACKAGES.test(name));
      return true;
    } finally {
      to?.close();
      from?.close();
    }
  }

  private replaceFile(to: Folder, from: Folder, path: RawName, isDependency: boolean | undefined): boolean {
    const copy = withFile(from, nameOf(path), (fd, source) => {
      this.takeRoom(path, source.size);
      this.stored.ledger.willWrite(path);
      return replacing(to, nameOf(path), (draft) => placeCopy(to, draft, fd, source));
    });
    if (copy) this.stored.ledger.set(path, { ...copy, isDependency });
    return copy !== undefined;
  }

  private takeRoom(path: RawName, size: number): void {
    if (size > this.room) {
      throw new Refusal(
        "resource_exhausted",
        `${quote(toText(path))} is a link to the project's file, and a private copy of its ${formatBytes(size)} would not fit in the session's disk limit.`,
        "Write to a new file, or remove the link first if the old content is not needed.",
      );
    }
    this.room -= size;
  }

  private async fill(
    parent: Folder,
    original: Folder,
    path: RawName,
    isDependency: boolean | undefined,
    isWhole: boolean,
  ): Promise<void> {
    const { ledger } = this.stored;
    mkdirSync(parent.pathOf(nameOf(path)));
    ledger.set(path, { ...FOLDER, isDependency });
    const fillWith = async (to: Folder, from: Folder) => {
      for (const found of readdirSync(from.path, { encoding: "latin1", withFileTypes: true })) {
        await this.pace();
        const { name } = found;
        const child = below(path, name);
        if (this.files.isClosed(child)) continue;
        if (found.isDirectory() && isWhole && namesOf(child).length < MOST_DEPTH) {
          await this.fill(to, from, child, isDependency, true);
          continue;
        }
        const entry = this.place(to, from, child, found.isDirectory(), isWhole);
        if (entry) ledger.set(child, { ...entry, isDependency });
      }
    };
    await parent
      .enter(nameOf(path))
      .useAsync(async (to) =>
        unless(ENTRY_CHANGED, () => original.enter(nameOf(path)))?.useAsync((from) => fillWith(to, from)),
      );
  }

  private place(
    to: Folder,
    from: Folder,
    path: RawName,
    isFolder: boolean,
    copies: boolean,
  ): Entry | undefined {
    const [name, real] = [nameOf(path), this.examiner.realPathOf(path)];
    if (isFolder) return placeLink(to, name, real, { type: "linkedFolder" });
    const [content, stats] = [targetOf(from, name), from.stat(name)];
    if (content !== undefined && stats) {
      const target = this.layout.targetFor(path, content);
      return placeLink(to, name, target, { ...entryOf("link", stats, content), target });
    }
    return withFile(from, name, (fd, source) =>
      copies && source.size <= LARGE_BYTES
        ? placeCopy(to, name, fd, source)
        : placeLink(to, name, real, entryOf("linkedFile", source)),
    );
  }
}
