/** What a private repository takes from the real one. */
import { join, relative } from "node:path";
import { expandTilde, smallText } from "../../core/paths.ts";
import { type RawName, rawName } from "../../infra/files/folder.ts";
import { Git } from "../git/run-git.ts";
import type { Repository } from "../sandbox/policy/project-git.ts";
import {
  checkedRefs,
  inFolder,
  pathBelow,
  type Refs,
  readIn,
  readRefs,
  refsDigest,
  refsListedIn,
  Stamps,
  textIn,
} from "./git-files.ts";
import { type Index, indexFromListing, parseIndex, stagedDigest } from "./git-index.ts";
import { indexBelow, rulesBelow, SubfolderHistory } from "./git-subfolder.ts";

/** Only these are carried over. None of them can name a program or a file, or hold a login. */
const HARMLESS_SETTING =
  /^(?:core\.(?:autocrlf|eol|filemode|ignorecase|precomposeunicode|symlinks|quotepath|whitespace|abbrev)|user\.(?:name|email)|status\.showuntrackedfiles|diff\.(?:renames|algorithm)|merge\.conflictstyle|branch\..+\.(?:remote|merge)|remote\.[\w.-]+\.fetch)$/;
const DEFAULT_AUTHOR: Setting[] = [
  ["user.name", "Sessionwell"],
  ["user.email", "sessionwell@localhost"],
];
/** The person's own work in hand, which the session's `git stash pop` must not find. */
const PERSONS_REF = /^refs\/(?:stash$|bisect\/|worktree\/|rewritten\/|prefetch\/)/;
const MOST_WATCHED_FOLDERS = 32;

export type Setting = [key: string, value: string];

export interface Source {
  objects: string;
  refs: Refs;
  /** The commits whose parents are left out. */
  shallow: string[];
  index: Index;
  /** Git trusts only those times in an index that are older than the index itself. */
  indexMtimeMs: number;
  settings: Setting[];
  ignoreRules: RawName;
  digests: { refs: string; staged: string };
  stamps: Stamps;
}

interface Config {
  stamps: Stamps;
  settings: Setting[];
  usersIgnoreFile: string;
  hash: Index["hash"];
  hasRefTable: boolean;
}

export class GitSource {
  private readonly git: Git;
  /** Where the shown folder lies in the repository, if it is not the top. */
  private readonly subfolder: string;
  private readonly history: SubfolderHistory;
  private config: Config | undefined;

  constructor(
    private readonly repository: Repository,
    shown: string,
    private readonly userHome: string,
  ) {
    this.git = new Git(repository.top, userHome);
    this.subfolder = relative(repository.top, shown);
    this.history = new SubfolderHistory(this.git, this.subfolder);
  }

  async read(): Promise<Source> {
    const { own, common } = this.repository;
    const readAt = Date.now();
    if (!this.config?.stamps.stillHold) this.config = await this.readConfig();
    const { hash, settings, hasRefTable, usersIgnoreFile } = this.config;
    const textOf = (root: string, path: string) => inFolder(root, "", (git) => textIn(git, path)) ?? "";
    const listed = inFolder(common, "", (git) => readRefs(git, textOf(own, "HEAD")));
    const all = hasRefTable ? await this.askForRefs() : (listed?.refs ?? []);
    const refs: Refs = new Map([...all].filter(([name]) => !PERSONS_REF.test(name)));
    if (!refs.has("HEAD")) throw new Error("its HEAD cannot be read");
    const file = inFolder(own, "", (git) => readIn(git, "index"));
    const whole = parseIndex(file?.bytes, hash) ?? (await this.askForIndex(hash));
    const index = this.subfolder ? indexBelow(whole, rawName(this.subfolder)) : whole;
    const digests = { refs: refsDigest(refs), staged: stagedDigest(index) };
    const shallow: string[] = textOf(common, "shallow").match(/^[\da-f]{40,64}$/gm) ?? [];
    if (this.subfolder) await this.history.narrow(refs, shallow, hash);
    const ofTop = `${rawName(smallText(usersIgnoreFile))}\n${textOf(common, "info/exclude")}`;
    const ofBranches = (listed?.folders ?? []).filter((path) => /^refs\/(heads|tags)/.test(path));
    const watched = [
      ...new Set([own, common, join(own, "FETCH_HEAD"), join(common, "info/exclude")]),
      ...(hasRefTable ? [join(own, "reftable"), join(common, "reftable")] : []),
      ...ofBranches.slice(0, MOST_WATCHED_FOLDERS).map((path) => pathBelow(common, path)),
    ];
    return {
      ...{ objects: join(common, "objects"), refs, shallow, index, settings, digests },
      indexMtimeMs: file?.mtimeMs ?? 0,
      ignoreRules: this.subfolder ? rulesBelow(this.repository.top, rawName(this.subfolder), ofTop) : ofTop,
      stamps: new Stamps(watched, readAt),
    };
  }

  private async readConfig(): Promise<Config> {
    const { userHome } = this;
    const files = [join(this.repository.common, "config"), join(userHome, ".gitconfig")];
    const stamps = new Stamps(files, Date.now());
    const listing = (await this.git.ask("config", "--list", "--show-scope", "-z")) ?? "";
    const all = [...listing.matchAll(/([^\0]*)\0([^\0\n]*)(?:\n([^\0]*))?\0/g)].map(
      ([, scope, key = "", value = "true"]) => ({ scope, key, value }),
    );
    // The project's own configuration could name any of the person's files as its list of what to ignore.
    const named = all.findLast(({ scope, key }) => scope === "global" && key === "core.excludesfile")?.value;
    const ofRepository = smallText(files[0] ?? "");
    // A branch's remote may be a URL.
    const harmless = all.filter(
      ({ key, value }) => HARMLESS_SETTING.test(key) && (!key.endsWith(".remote") || /^[\w.-]+$/.test(value)),
    );
    return {
      stamps,
      settings: [...DEFAULT_AUTHOR, ...harmless.map(({ key, value }): Setting => [key, value])],
      usersIgnoreFile: expandTilde(named ?? "~/.config/git/ignore", userHome),
      hash: /^\s*objectformat\s*=\s*sha256/im.test(ofRepository) ? "sha256" : "sha1",
      hasRefTable: /^\s*refstorage\s*=\s*reftable/im.test(ofRepository),
    };
  }

  private async askForRefs(): Promise<Refs> {
    const listing = await this.git.run("for-each-ref", "--format=%(objectname) %(refname)");
    const branch = await this.git.ask("symbolic-ref", "HEAD");
    const head = branch ? `ref: ${rawName(branch)}` : (await this.git.run("rev-parse", "HEAD")).trim();
    return checkedRefs([["HEAD", head], ...refsListedIn(rawName(listing))]);
  }

  private async askForIndex(hash: Index["hash"]): Promise<Index> {
    return indexFromListing(rawName(await this.git.run("ls-files", "-t", "--stage", "-z")).split("\0"), hash);
  }
}
