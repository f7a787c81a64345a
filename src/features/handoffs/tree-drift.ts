import { messageOf } from "../../core/errors.ts";
import { counted, fitting } from "../../core/text.ts";
import type { DirtyFile, GitDevice, TreeState } from "../../device/git-facts.ts";
import { mask } from "../../infra/secrets/screen.ts";
import type { CallOrigin } from "./calling-chat.ts";
import type { HandoffRecord } from "./record.ts";
import type { Drift } from "./shapes.ts";

const FILES_CHARACTERS = 1000;

export interface Findings {
  drift: Drift[];
  notChecked: string[];
}

/**
 * What git shows to have changed since a handoff, for a successor at `place`. `isAuthors` says that the same
 * person wrote it.
 */
export async function treeDrift(
  handoff: HandoffRecord,
  place: CallOrigin,
  isAuthors: boolean,
  namesCharacters = FILES_CHARACTERS,
): Promise<Findings & { isCompared: boolean }> {
  const { observed, tree: before } = handoff;
  if (!before || !observed.worktree)
    return {
      isCompared: false,
      drift: [],
      notChecked: ["Git: it could not be read at the handoff, so changes to the files are unknown."],
    };
  const { folder } = place;
  // Wherever the chat is, a person's own handoff can be compared on the laptop that it came from.
  const git = (folder === null && isAuthors && place.gitOn?.(observed.device)) || place.git;
  const isSameDevice = isAuthors && observed.device === git.deviceName;
  const [own, original] = await Promise.all([
    folder === null ? undefined : git.worktreeOf(folder),
    isSameDevice ? git.observe(observed.worktree) : undefined,
  ]);
  const drift: Drift[] = [];
  if (folder !== null && (!isSameDevice || (own ?? folder) !== observed.worktree)) {
    drift.push({
      kind: "worktree_changed",
      detail: `The handoff is from ${observed.worktree} on ${observed.device}, and you are in ${own ?? folder} on ${git.deviceName}.`,
    });
  }
  // Where the handoff's own worktree is out of reach, the successor's is what there is to compare.
  const now =
    original && !("unknown" in original)
      ? original
      : own
        ? await git.observe(own)
        : (original ?? { unknown: "there is no repository here" });
  const unchecked = (why: string) => ({
    isCompared: false,
    drift,
    notChecked: [
      place.isRemote
        ? `Git: changes to the files were not checked, since ${why}.`
        : `Git: ${why}, so changes to the files are unknown.`,
    ],
  });
  if ("unknown" in now) return unchecked((!original && place.whyNone) || now.unknown);
  const isOtherClone = place.isRemote === true && now !== original;
  if (isOtherClone && !(await isSameRepository(handoff, now, git)))
    return unchecked(
      `${now.worktree} seems to be another repository than the handoff's. Resume from a clone of ${observed.remote ?? "that one"}`,
    );

  const branch = now.branch && mask(now.branch);
  const head = (name: string | null) => (name ? `the branch ${name}` : "a detached HEAD");
  if (branch !== observed.branch)
    drift.push({
      kind: "branch_changed",
      detail: `It was on ${head(observed.branch)}, and is on ${head(branch)}.`,
    });
  if (now.operation !== observed.operation) {
    drift.push({
      kind: "operation_changed",
      detail: now.operation ? `A ${now.operation} is in progress.` : `The ${observed.operation} is over.`,
    });
  }
  try {
    if (now.commit !== before.commit) drift.push(await commitDrift(before.commit, now, git, isOtherClone));
  } catch (error) {
    return unchecked(messageOf(error));
  }
  const isWhole = before.dirty.length === before.dirtyCount && now.dirty.length === now.dirtyCount;
  drift.push(...fileDrift(before.dirty, now.dirty, isWhole, isOtherClone, namesCharacters));
  const notChecked = isWhole
    ? []
    : [`Dirty files after the first ${Math.max(before.dirty.length, now.dirty.length)}.`];
  if (now.hasSubmodules) notChecked.push("Changes inside submodules since the handoff.");
  if (own && own !== now.worktree)
    notChecked.push(`Your own worktree: the drift is that of ${now.worktree}.`);
  if (isOtherClone)
    notChecked.push(`The handoff's own worktree on ${observed.device}: the drift is that of yours.`);
  if (place.assumed) notChecked.push(place.assumed);
  return { isCompared: true, drift, notChecked };
}

async function isSameRepository(
  { observed }: HandoffRecord,
  now: TreeState,
  git: GitDevice,
): Promise<boolean> {
  if (isSameRemote(observed.remote, now.remote)) return true;
  if (!observed.commit || !now.commit) return false;
  if (observed.commit === now.commit) return true;
  // Only a repository that has the handoff's commit can compare it.
  const history = await git.history(now.worktree, observed.commit, now.commit).catch(() => undefined);
  return history !== undefined && history.kind !== "unknown";
}

async function commitDrift(
  from: string | null,
  { worktree, commit }: TreeState,
  git: GitDevice,
  isOtherClone: boolean,
): Promise<Drift> {
  const move = `HEAD moved from ${from?.slice(0, 12) ?? "no commit"} to ${commit?.slice(0, 12) ?? "no commit"}`;
  if (!from) return { kind: "new_commits", detail: `${move}.` };
  const history = commit ? await git.history(worktree, from, commit) : ({ kind: "unknown" } as const);
  switch (history.kind) {
    case "ahead":
      return {
        kind: "new_commits",
        detail: `${move}, by ${counted(history.count, "new commit")}: ${fitting(history.subjects.map(mask), 600).join("; ")}`,
      };
    case "behind":
      return { kind: "reset", detail: `${move}, back by ${counted(history.count, "commit")}.` };
    case "diverged":
      return {
        kind: "history_rewritten",
        detail: `${move}, as by an amend, a rebase or another branch: ${history.dropped} gone, ${history.gained} new.`,
      };
    case "unknown":
      if (isOtherClone)
        return {
          kind: "commit_missing",
          detail: `Your clone lacks the handoff's commit ${from.slice(0, 12)}. Fetch it, or have its author push it.`,
        };
      return { kind: "history_rewritten", detail: `${move}, and the two cannot be compared here.` };
  }
}

function fileDrift(
  before: DirtyFile[],
  now: DirtyFile[],
  isWhole: boolean,
  isOtherClone: boolean,
  characters: number,
): Drift[] {
  const was = new Map(before.map((file) => [file.path, file]));
  const groups = { edited: [] as string[], staged: [] as string[], dirtied: [] as string[] };
  for (const file of now) {
    const path = mask(file.path);
    const earlier = was.get(path);
    was.delete(path);
    if (!earlier) groups.dirtied.push(path);
    else if (earlier.fingerprint !== file.fingerprint) groups.edited.push(path);
    else if (earlier.status !== file.status) groups.staged.push(path);
  }
  const entry = (kind: string, what: string, paths: string[]): Drift[] => {
    const named = fitting(paths, characters);
    const more = paths.length > named.length ? ` and ${paths.length - named.length} more` : "";
    return paths.length > 0 ? [{ kind, detail: `${what}: ${named.join(", ")}${more}` }] : [];
  };
  return [
    ...entry("files_edited_again", "Already dirty, and changed again", groups.edited),
    ...entry("files_changed", "Newly changed, added or deleted", groups.dirtied),
    ...entry("files_staged", "Staged or unstaged", groups.staged),
    ...entry(
      "files_no_longer_dirty",
      isOtherClone
        ? "Dirty in the handoff's worktree and not in yours, so you may lack those edits"
        : "Committed, reverted, stashed or removed",
      isWhole ? [...was.keys()] : [],
    ),
  ];
}

/** Compares only host and path, since one person clones over SSH and another over HTTPS. */
function isSameRemote(one: string | null, other: string | null): boolean {
  return one !== null && other !== null && addressOf(one) === addressOf(other);
}

function addressOf(url: string): string {
  return url
    .toLowerCase()
    .replace(/^[\w+]+:\/\/(?:[^/@]*@)?([^/:]*)(?::\d+)?/, "$1")
    .replace(/^(?:[^/@]*@)?([^/:]+):\/?/, "$1/")
    .replace(/(?:\.git)?\/?$/, "");
}
