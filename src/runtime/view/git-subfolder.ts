/** A project that is a subfolder of its repository is the top of its private one, since nothing lies around the workdir. */
import { createHash } from "node:crypto";
import type { RawName } from "../../infra/files/folder.ts";
import type { Git } from "../git/run-git.ts";
import { inFolder, type Refs, refsDigest, textIn } from "./git-files.ts";
import type { HashName, Index } from "./git-index.ts";

const MOST_COMMITS = 2000; // @limit gitSubfolderCommits

export function indexBelow({ hash, entries }: Index, subfolder: RawName): Index {
  const prefix = `${subfolder}/`;
  const inside = entries.filter(({ name }) => name.startsWith(prefix));
  const renamed = inside.map((entry) => ({ ...entry, name: entry.name.slice(prefix.length) }));
  return { hash, entries: renamed, extensions: [] };
}

/** Git's replacement refs give each commit the subfolder's tree for its own, so commits keep their ids. */
export class SubfolderHistory {
  private known: { digest: string; trees: Map<string, string>; oldest: string[] } | undefined;

  constructor(
    private readonly git: Git,
    private readonly subfolder: string,
  ) {}

  /** Adds the replacements to `refs`, and the commits at which they end to `shallow`. */
  async narrow(refs: Refs, shallow: string[], hash: HashName): Promise<void> {
    const digest = refsDigest(refs);
    if (this.known?.digest !== digest) this.known = { digest, ...(await this.read(refs, hash)) };
    const { trees, oldest } = this.known;
    // A tree that was once the top and was then moved into the subfolder must stay itself.
    const subtrees = new Set(trees.values());
    for (const [tree, subtree] of trees) if (!subtrees.has(tree)) refs.set(`refs/replace/${tree}`, subtree);
    shallow.push(...oldest.filter((id) => !shallow.includes(id)));
  }

  private async read(refs: Refs, hash: HashName) {
    const head = refs.get("HEAD") ?? "";
    const tips = [...refs.values()].filter((value) => !value.startsWith("ref: "));
    const list = async (ids: string[], how: string) => {
      const options = ["--ignore-missing", "--format=%H %T %P", "--stdin"];
      const text = await this.git.feed(`${ids.join("\n")}\n`, "rev-list", how, ...options);
      return (text.match(/^[\da-f]{40}.*/gm) ?? []).map((line) => line.trim().split(" "));
    };
    const latest = `--max-count=${MOST_COMMITS}`;
    const checkedOut = head.startsWith("ref: ") ? refs.get(head.slice(5)) : head;
    const lists = await Promise.all([
      checkedOut ? list([checkedOut], latest) : [],
      ...(tips.length > 0 ? [list(tips, latest), list(tips, "--no-walk")] : []),
    ]);
    const commits = new Map(lists.flat().map(([id = "", tree = "", ...parents]) => [id, { tree, parents }]));
    const tops = [...new Set([...commits.values()].map(({ tree }) => tree))];
    const asked = tops.map((tree) => `${tree}:${this.subfolder}\n`).join("");
    const answers = (await this.git.feed(asked, "cat-file", "--batch-check")).split("\n");
    const empty = createHash(hash).update("tree 0\0").digest("hex");
    return {
      trees: new Map(tops.map((tree, at) => [tree, /^(\w+) tree /.exec(answers[at] ?? "")?.[1] ?? empty])),
      oldest: [...commits].flatMap(([id, { parents }]) =>
        parents.every((one) => commits.has(one)) ? [] : id,
      ),
    };
  }
}

/** The ignore rules of the folders above, reworded for the subfolder. `ofTop` are those of git's own files. */
export function rulesBelow(top: string, subfolder: RawName, ofTop: RawName): RawName {
  const names = subfolder.split("/");
  return names
    .flatMap((_, depth) => {
      const rules = inFolder(top, names.slice(0, depth).join("/"), (folder) => textIn(folder, ".gitignore"));
      const lines = `${depth === 0 ? ofTop : ""}\n${(rules ?? "").replace(/^\xef\xbb\xbf/, "")}`.split(
        /\r?\n/,
      );
      return lines.flatMap((line) => reworded(line, names.slice(depth)));
    })
    .join("\n");
}

function reworded(line: RawName, way: RawName[]): RawName[] {
  if (line.startsWith("#")) return [];
  const [, not = "", pattern = "", slash = ""] = /^(!?)(.*?)(\/?) *$/s.exec(line) ?? [];
  if (!pattern.includes("/")) return [line];
  const rests = (parts: RawName[], [name, ...further]: RawName[]): RawName[][] => {
    const [part, ...others] = parts;
    if (part === undefined) return [];
    if (name === undefined) return [parts];
    if (part === "**") return [...rests(parts, further), ...rests(others, [name, ...further])];
    return matchesName(part, name) ? rests(others, further) : [];
  };
  const parts = pattern.replace(/^\//, "").replace(/(\*\*\/)+/g, "**/");
  return rests(parts.split("/"), way).map((rest) => `${not}/${rest.join("/")}${slash}`);
}

/** Knows `*` and `?`. It builds no regular expression, which a pattern of many stars could stall. */
function matchesName(pattern: RawName, name: RawName): boolean {
  let ends = [0];
  for (const mark of pattern) {
    const [first = name.length + 1] = ends;
    ends =
      mark === "*"
        ? Array.from({ length: name.length + 1 - first }, (_, more) => first + more)
        : ends.filter((at) => at < name.length && (mark === "?" || mark === name[at])).map((at) => at + 1);
  }
  return ends.includes(name.length);
}
