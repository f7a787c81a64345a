/** What is left of a session's private changes once the session has gone. */

import { lstatSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { syncPath, writeWhole } from "../../core/durable.ts";
import { namesIn } from "../../core/paths.ts";
import { formatBytes, MB } from "../../core/text.ts";
import { pacer } from "../../core/timing.ts";
import { KEPT_DAYS, type KeptPatch, notKeptLine, patchHeading } from "../../device/changes.ts";
import { Clock } from "../../infra/home/clock.ts";
import { PATCHES_FOLDER } from "../../infra/home/home.ts";
import { makeRoom } from "../../infra/home/reserve.ts";
import { hasOwnRefs } from "../view/git-private.ts";
import type { Change } from "../view/list-changes.ts";
import { gitApply, patchPrefixOf } from "./git-apply.ts";
import { exactPatch } from "./patch-text.ts";
import { Review, type Subject } from "./review.ts";
import { type End, StoredApply } from "./stored-apply.ts";

const PATCH_BYTES = 128 * MB; // @limit patchBytes
// On a team server a patch counts against nobody's disk.
const TEAM_PATCH_BYTES = 8 * MB; // @limit teamPatchBytes
const KEPT_MS = KEPT_DAYS * 24 * 3600 * 1000;

/** Gives undefined when the session has no change. */
export async function keepPatch(subject: Subject, isTeam: boolean): Promise<KeptPatch | undefined> {
  const { folder, record } = subject;
  // A broken repository must not cost the session its patch.
  const review = await Review.of(subject, [], () => new Set());
  const most = isTeam ? TEAM_PATCH_BYTES : PATCH_BYTES;
  const parts = new Map<Change, Buffer>();
  const pace = pacer();
  let bytes = 0;
  // Where not all fits, edits come before new files, and small files before large ones.
  const rank = ({ kind, now }: Change) => (kind === "added" ? 2 ** 40 : 0) + (now?.size ?? 0);
  for (const change of review.changes.toSorted((one, other) => rank(one) - rank(other))) {
    await pace();
    const patch = bytes + (change.now?.size ?? 0) > most ? undefined : review.patch(change);
    if (patch === undefined || bytes + patch.length > 2 * most)
      review.leaveOut(change, `a patch holds ${formatBytes(most)} at most`);
    else if (patch) {
      parts.set(change, Buffer.from(patch, "latin1"));
      bytes += patch.length;
    }
  }
  for (const change of review.ignoredEdits) review.leaveOut(change, "git ignores it");
  const { left_out } = review.omitted;
  const lost = { left_out, has_commits: hasOwnRefs(folder.workdir) };
  if (parts.size === 0)
    return left_out.length > 0 || lost.has_commits
      ? { file: undefined, count: 0, command: "", ...lost }
      : undefined;
  const patches = join(folder.home, PATCHES_FOLDER);
  const file = join(patches, `${record.sessionId}.patch`);
  removeExpired(folder.home);
  makeRoom(folder.home);
  mkdirSync(patches, { recursive: true });
  const command = gitApply(review.project, file);
  const kept = review.changes.flatMap((change) => parts.get(change) ?? []);
  await writeWhole(file, Buffer.concat([Buffer.from(patchHeading(command)), ...kept]));
  await syncPath(patches);
  return { file, count: parts.size, command, ...lost };
}

/** The changes of an apply that is taken back have no other copy if their session cannot have them again. */
export async function keepTakenBack(stored: StoredApply): Promise<string> {
  const { project, steps } = stored.read();
  const versionAt = ({ version }: End) => version && { mode: version.mode, bytes: stored.bytesOf(version) };
  const prefix = patchPrefixOf(project);
  const patches = steps.map(({ path, before, after }) =>
    Buffer.from(
      exactPatch(prefix + path, versionAt(before), versionAt(after), () => false),
      "latin1",
    ),
  );
  const file = join(stored.folder, "taken-back.patch");
  return writeWhole(file, Buffer.concat(patches)).then(
    () => `For ${KEPT_DAYS} days, this applies the changes again: ${gitApply(project, file)}`,
    notKeptLine,
  );
}

/** The patches, and the records of applies, that have been kept for long enough. Paths are relative to the home. */
export function expiredPatches(home: string): string[] {
  const before = new Clock(home).earliest() - KEPT_MS;
  const applies = StoredApply.all(home).filter(({ isUnfinished }) => !isUnfinished);
  return namesIn(join(home, PATCHES_FOLDER))
    .filter((name) => name.startsWith("ses_"))
    .concat(applies.map(({ id }) => id))
    .map((name) => join(PATCHES_FOLDER, name))
    .filter((path) => (lstatSync(join(home, path), { throwIfNoEntry: false })?.mtimeMs ?? before) < before);
}

export function removeExpired(home: string): void {
  for (const path of expiredPatches(home)) rmSync(join(home, path), { recursive: true, force: true });
}
