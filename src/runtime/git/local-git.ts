import { closeSync, existsSync, fstatSync, openSync, readFileSync, readSync, statSync } from "node:fs";
import { hostname } from "node:os";
import { join, resolve } from "node:path";
import { KB } from "../../core/text.ts";
import type { GitDevice, History, Mentions, TreeState } from "../../device/git-facts.ts";
import { dirtyFiles } from "./dirty-files.ts";
import { Git, GitFailure } from "./run-git.ts";

const MOST_SUBJECTS = 5;
const OPERATIONS = {
  "rebase-merge": "rebase",
  "rebase-apply": "rebase",
  MERGE_HEAD: "merge",
  CHERRY_PICK_HEAD: "cherry-pick",
  REVERT_HEAD: "revert",
  BISECT_LOG: "bisect",
};
// Looking inside a submodule would run git there, under that repository's own filters.
const STATUS = [
  "status",
  "--porcelain=v2",
  "-z",
  "--branch",
  "--no-ahead-behind",
  "--untracked-files=all",
  "--no-renames",
  "--ignore-submodules=dirty",
];

export class LocalGit implements GitDevice {
  readonly deviceName = hostname();

  worktreeOf(folder: string): Promise<string | undefined> {
    return new Git(folder).ask("rev-parse", "--show-toplevel");
  }

  async observe(folder: string): Promise<TreeState | { unknown: string }> {
    try {
      const git = new Git(folder);
      const [places] = await Promise.all([
        git.run("rev-parse", "--show-toplevel", "--absolute-git-dir"),
        git.blankFilters(),
      ]);
      const [worktree = "", gitDir = ""] = places.split("\n");
      const [status, remotes, unpushed] = await Promise.all([
        git.run(...STATUS),
        git.ask("remote", "--verbose"),
        git.ask("rev-list", "--count", "HEAD", "--not", "--remotes", "--"),
      ]);
      const lines = status.split("\0");
      const header = (name: string) =>
        lines.find((line) => line.startsWith(`# branch.${name} `))?.split(" ")[2];
      const [head, commit] = [header("head"), header("oid")];
      const remote =
        (/^origin\t(.*) \(fetch\)/m.exec(remotes ?? "") ?? /\t(.*) \(fetch\)/.exec(remotes ?? ""))?.[1] ??
        null;
      const count = commit === "(initial)" ? "0" : unpushed;
      return {
        worktree,
        branch: head && head !== "(detached)" ? head : rebasedBranch(gitDir),
        commit: commit && commit !== "(initial)" ? commit : null,
        operation: Object.entries(OPERATIONS).find(([file]) => existsSync(join(gitDir, file)))?.[1] ?? null,
        remote,
        unpushedCommits: remote === null || count === undefined ? null : Number(count),
        hasSubmodules: existsSync(join(worktree, ".gitmodules")),
        ...(await dirtyFiles(worktree, lines)),
        ...(commit === "(initial)" ? NEVER_MOVED : await headMoves(git, gitDir)),
      };
    } catch (error) {
      if (error instanceof GitFailure) return { unknown: error.message.replace(/ \(or any .*/, "") };
      throw error;
    }
  }

  async history(worktree: string, from: string, to: string): Promise<History> {
    const git = new Git(worktree);
    const counts = await git.ask(
      "rev-list",
      "--left-right",
      "--count",
      "--end-of-options",
      `${from}...${to}`,
      "--",
    );
    if (!counts) return { kind: "unknown" };
    const [dropped = 0, gained = 0] = counts.split("\t").map(Number);
    if (dropped > 0 && gained > 0) return { kind: "diverged", gained, dropped };
    const log = await git.ask(
      "log",
      `--max-count=${MOST_SUBJECTS}`,
      "--format=%h %s",
      "--end-of-options",
      `${from}...${to}`,
      "--",
    );
    return {
      kind: gained > 0 ? "ahead" : "behind",
      count: gained + dropped,
      subjects: log?.split("\n") ?? [],
    };
  }

  async lookUp(
    worktree: string | null,
    folders: string[],
    { commits, branches, paths }: Mentions,
  ): Promise<Mentions> {
    const git = worktree === null ? undefined : new Git(worktree);
    const isOnDisk = (path: string) => folders.some((folder) => existsSync(resolve(folder, path)));
    const elsewhere = paths.filter(
      (path) => !path.startsWith("/") && !path.startsWith("..") && !isOnDisk(path),
    );
    const [objects, refs, tracked] = await Promise.all([
      commits.length > 0
        ? git
            ?.feed(commits.map((name) => `${name}\n`).join(""), "cat-file", "--batch-check")
            .catch(() => undefined)
        : undefined,
      branches.length > 0
        ? git?.ask("for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes")
        : undefined,
      // A path is often written from a package's folder, and not from the top.
      elsewhere.length > 0 ? git?.ask("ls-files", "-z") : undefined,
    ]);
    const answers = objects?.split("\n") ?? [];
    // A remote's branch is known both with the remote's name and without.
    const known = refs
      ?.split("\n")
      .flatMap((ref) => [ref.replace(/^refs\/\w+\//, ""), ref.replace(/^refs\/remotes\/[^/]+\//, "")]);
    return {
      commits: commits.filter((_, index) => !answers[index]?.endsWith(" missing")),
      branches: branches.filter((name) => known?.includes(name) ?? true),
      paths: paths.filter((path) => isOnDisk(path) || tracked?.includes(`/${path}\0`)),
    };
  }
}

function readSmall(path: string): string | undefined {
  return statSync(path, { throwIfNoEntry: false })?.isFile() ? readFileSync(path, "utf8") : undefined;
}

function rebasedBranch(gitDir: string): string | null {
  const name =
    readSmall(join(gitDir, "rebase-merge/head-name")) ?? readSmall(join(gitDir, "rebase-apply/head-name"));
  return /^refs\/heads\/(.+)/.exec(name ?? "")?.[1] ?? null;
}

const REFLOG_TAIL_BYTES = 64 * KB;
const ENTRY = /^([0-9a-f]{40,}) ([0-9a-f]{40,}) .*?> (\d+) [+-]\d{4}(\treset:)?/gm;

type HeadMoves = Pick<TreeState, "headMoved" | "resetAtMs">;

const NEVER_MOVED: HeadMoves = { headMoved: { atMs: 0, isExact: true }, resetAtMs: 0 };

async function headMoves(git: Git, gitDir: string): Promise<HeadMoves> {
  const entries = readReflog(join(gitDir, "logs/HEAD"));
  const resetAtMs = entries.findLast(({ isReset }) => isReset)?.atMs ?? 0;
  // Some entries leave HEAD where it was, as a new branch does.
  const move = entries.findLast(({ isMove }) => isMove);
  if (move) return { headMoved: { atMs: move.atMs, isExact: true }, resetAtMs };
  const committedAtMs = Number(await git.ask("log", "--max-count=1", "--format=%ct")) * 1000 || 0;
  return { headMoved: { atMs: committedAtMs, isExact: false }, resetAtMs };
}

function readReflog(path: string): { atMs: number; isMove: boolean; isReset: boolean }[] {
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return [];
  const fd = openSync(path, "r");
  const { size, mtimeMs } = fstatSync(fd);
  const tail = Buffer.alloc(Math.min(size, REFLOG_TAIL_BYTES));
  readSync(fd, tail, 0, tail.length, size - tail.length);
  closeSync(fd);
  return [...tail.toString().matchAll(ENTRY)].map(([, from, to, seconds, reset], index, all) => {
    const atMs = Number(seconds) * 1000;
    // The reflog's times are whole seconds, and its file's time is finer.
    const isLatest = index === all.length - 1 && mtimeMs - atMs < 2000;
    return { atMs: isLatest ? mtimeMs : atMs, isMove: from !== to, isReset: reset !== undefined };
  });
}
