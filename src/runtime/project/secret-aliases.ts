import { lstatSync, realpathSync, statSync } from "node:fs";
import { basename } from "node:path";
import { attempt } from "../../core/errors.ts";
import { childOf, filesBelow, isWithin } from "../../core/paths.ts";
import { hasSecretName, isSecretFile, secretContentOf } from "../../infra/secrets/secret-files.ts";
import type { EntryKind } from "./entry-kinds.ts";

const MOST_NOTED = 10_000;

/** Finds the harmless names of secrets: their hard links, and the files to which links such as `.env` lead. */
export class SecretAliases {
  /** The secrets outside the root that links lead to. */
  outside: string[] = [];
  private readonly links = new Set<string>();
  private marked = new Set<string>();
  /** The secrets that have further names, as of the last search for those. */
  private shared = "";
  private hardLinks = new Set<string>();
  /** The files that were examined since then. Undefined for more than are worth noting. */
  private examined: Set<string> | undefined;

  constructor(
    private readonly root: string,
    private readonly listings: ReadonlyMap<string, { entries: ReadonlyMap<string, EntryKind> }>,
    private readonly record: (path: string, kind: EntryKind) => void,
  ) {}

  /** Takes the kind that an entry has by itself, and gives the kind to list until the next `update`. */
  note(path: string, kind: EntryKind | undefined): EntryKind | undefined {
    if (kind === "link" && (hasSecretName(path) || secretContentOf(basename(path)))) this.links.add(path);
    else if (this.links.size > 0) this.links.delete(path);
    if (kind !== "file") {
      this.marked.delete(path);
      return kind;
    }
    if (this.examined && this.examined.add(path).size > MOST_NOTED) this.examined = undefined;
    return this.marked.has(path) ? "secret" : kind;
  }

  /** Marks and unmarks entries. True if `outside` has changed, or may have. */
  update(hidden: ReadonlyMap<string, EntryKind>): boolean {
    const targets = [...this.links]
      .map((path) => childOf(this.root, path))
      .filter((path) => isSecretFile(path, basename(path)))
      .flatMap((path) => attempt(() => realpathSync.native(path)) ?? []);
    const own = [...hidden].flatMap(([path, kind]) => {
      if (kind === "secret_folder") return filesBelow(childOf(this.root, path));
      return kind === "secret" && !this.marked.has(path) ? [childOf(this.root, path)] : [];
    });
    const inside = targets.filter((path) => isWithin(path, this.root));
    const wanted = new Set([
      ...inside.map((path) => path.slice(childOf(this.root, "").length)),
      ...this.hardLinksOf([...own, ...targets]),
    ]);
    for (const path of this.marked) if (!wanted.has(path)) this.record(path, "file");
    this.marked = new Set([...wanted].filter((path) => this.marked.has(path) || this.isFile(path)));
    for (const path of this.marked) this.record(path, "secret");
    const before = this.outside;
    this.outside = targets.filter(
      (path) => !inside.includes(path) || !hidden.has(path.slice(this.root.length + 1)),
    );
    return before.length + this.outside.length > 0;
  }

  /** Only a secret with further names makes it worth the time to stat every file. */
  private hardLinksOf(secrets: string[]): Set<string> {
    const linked = secrets.flatMap((path) => {
      const stats = attempt(() => statSync(path));
      // Tools that save space link all empty files to one.
      return stats && stats.nlink > 1 && stats.size > 0 ? [stats] : [];
    });
    const inodes = new Set(linked.map(({ dev, ino }) => `${dev} ${ino}`));
    const shared = linked.map(({ ino, nlink }) => `${ino} ${nlink}`).join();
    const known = shared === this.shared && this.examined && [...this.hardLinks, ...this.examined];
    const candidates = inodes.size === 0 ? [] : known || this.allFiles();
    this.hardLinks = new Set(
      candidates.filter((path) => {
        const stats = attempt(() => lstatSync(childOf(this.root, path)));
        return stats && inodes.has(`${stats.dev} ${stats.ino}`);
      }),
    );
    this.shared = shared;
    this.examined = inodes.size > 0 ? new Set() : undefined;
    return this.hardLinks;
  }

  private allFiles(): string[] {
    return [...this.listings].flatMap(([folder, { entries }]) =>
      [...entries].flatMap(([name, kind]) =>
        kind === "file" || kind === "secret" ? [folder ? `${folder}/${name}` : name] : [],
      ),
    );
  }

  private isFile(path: string): boolean {
    const folder = path.slice(0, Math.max(path.lastIndexOf("/"), 0));
    return this.listings.get(folder)?.entries.get(basename(path)) === "file";
  }
}
