/** Works out what an apply would write, and stores exactly that. */

import { existsSync } from "node:fs";
import { Refusal, unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { foldCase, ignoresCase } from "../../core/letter-case.ts";
import { formatBytes, MB } from "../../core/text.ts";
import { pacer } from "../../core/timing.ts";
import type { ApplyPlan } from "../../device/changes.ts";
import { type RawName, readableName } from "../../infra/files/folder.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import type { Change } from "../view/list-changes.ts";
import { EXACT_APPLY } from "./git-apply.ts";
import { sharersOf } from "./giving-back.ts";
import { merge } from "./merge.ts";
import { outlined } from "./notebook-outline.ts";
import { findInProject, inNearestFolder } from "./real-project.ts";
import { Review, type Subject } from "./review.ts";
import { type Step, StoredApply } from "./stored-apply.ts";
import { isSame, kindOf } from "./versions.ts";

const LONGEST_DIFF = 64 * MB; // @limit applyDiffBytes
const UNKNOWN_BASE = "what the session began with is not known, and the project's file differs";

/** `others` are the project's other sessions. */
export async function planApply(
  subject: Subject,
  paths: string[],
  others: Map<string, SessionFolder>,
): Promise<ApplyPlan> {
  const review = await Review.of(subject, paths);
  const { project } = review;
  if (!existsSync(project))
    throw new Refusal(
      "not_found",
      `The session's project, ${project}, is not there any more.`,
      `In its new place, run: sessionwell diff ${subject.record.sessionId} | git ${EXACT_APPLY}`,
    );
  const stored = new StoredApply(subject.folder.home, `apply_${newToken()}`);
  const plan: ApplyPlan = {
    session_id: subject.record.sessionId,
    project,
    apply_id: null,
    changes: [],
    diff: "",
    conflicts: [],
    already_applied: review.alreadyApplied,
    ...review.omitted,
  };
  const steps: Step[] = [];
  const going = new Set(review.changes.filter(({ now }) => !now).map(({ path }) => path));
  /** The paths to write by their folded names, where the project ignores case. */
  const written = ignoresCase(project) ? new Map<string, RawName>() : undefined;

  async function add(change: Change): Promise<unknown> {
    const { path } = change;
    const sides = review.readToWrite(change);
    if (!sides) return;
    const { before: base, after: session } = sides;
    const conflict = (reason: string) => plan.conflicts.push({ path: review.nameOf(path), reason });
    const folded = foldCase(readableName(path));
    const twin = session && written?.get(folded);
    if (twin)
      return conflict(`the project ignores case, so this and ${review.nameOf(twin)} would be one file`);
    if (session) written?.set(folded, path);
    const found = unless(["EACCES"], () => findInProject(project, path, going));
    if (!found || found.obstacle) return conflict(found?.obstacle ?? "the project's file cannot be read");
    const { version, stats } = found;
    if (change.base === "unknown" && (version || change.kind !== "added") && !isSame(version, session))
      return conflict(UNKNOWN_BASE);
    const merged = await merge(base, version, session, stored.folder);
    if ("conflict" in merged) return conflict(merged.conflict);
    const { result } = merged;
    if (isSame(result, version)) return plan.already_applied.push(review.nameOf(path));
    const listed = review.listed({ path, kind: kindOf(version, result) });
    const shown = isSame(result, session) ? listed : { ...listed, merged: true as const };
    plan.changes.push(shown);
    plan.diff += review.diff(path, outlined(path, { before: version, after: result }));
    if (plan.diff.length > LONGEST_DIFF) throw tooLong();
    return steps.push({
      path,
      shown,
      before: { version: stored.put(version), permissions: stats?.mode, depth: depthIn(project, path) },
      after: { version: stored.put(result), depth: depthIn(subject.folder.workdir, path) },
      session: stored.put(session),
      base: stored.put(base),
    });
  }

  stored.create();
  try {
    const pace = pacer();
    for (const change of review.changes) {
      await pace();
      await add(change);
    }
    if (steps.length === 0 || plan.conflicts.length > 0) return plan;
    const sharers = await sharersOf(stored, project, steps, others);
    stored.write({ sessionId: plan.session_id, project, steps, sharers });
    plan.apply_id = stored.id;
    return plan;
  } finally {
    if (!plan.apply_id) stored.remove();
  }
}

function depthIn(root: string, path: RawName): number {
  return path.split("/").length - 1 - inNearestFolder(root, path, (_folder, _next, rest) => rest.length);
}

function tooLong(): Refusal {
  return new Refusal(
    "resource_exhausted",
    `The diff is over ${formatBytes(LONGEST_DIFF)}, which is too long to show. Nothing was changed.`,
    "Name the paths to apply, and take large files with `sessionwell cp`.",
  );
}
