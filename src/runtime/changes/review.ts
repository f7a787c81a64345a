/** Chooses, among all that differs in a view, the changes that a person reviews. */
import { isAbsolute, posix, relative } from "node:path";
import { errnoOf, Refusal } from "../../core/errors.ts";
import { isWithin } from "../../core/paths.ts";
import { quote } from "../../core/text.ts";
import { pacer } from "../../core/timing.ts";
import type { ListedChange, Omitted } from "../../device/changes.ts";
import type { SessionRecord } from "../../device/device.ts";
import { ENTRY_CHANGED, type RawName, rawName } from "../../infra/files/folder.ts";
import type { ValueMask } from "../../infra/masking/value-mask.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import { GitFailure } from "../git/run-git.ts";
import { type Change, listChanges, type Side } from "../view/list-changes.ts";
import { patchPrefixOf } from "./git-apply.ts";
import { addsGrantedValue, HeldBack } from "./held-back.ts";
import { ignoredAmong } from "./ignored.ts";
import { exactPatch, readableDiff, shownPath } from "./patch-text.ts";
import { findInProject, statsIn } from "./real-project.ts";
import { savedFigureTest } from "./saved-figures.ts";
import { isSame, LINK, modeOf, type Version } from "./versions.ts";

const SESSIONS_SIDE = ".from-session";

export interface Subject {
  folder: SessionFolder;
  record: SessionRecord;
  mask: ValueMask;
}

export interface Sides {
  before: Version | undefined;
  after: Version | undefined;
}

export class Review {
  readonly changes: Change[] = [];
  /** The changes that reached the project some other way since the session last ran. */
  readonly alreadyApplied: string[] = [];
  /** The session's edits of files that the project has and git ignores. */
  readonly ignoredEdits: Change[] = [];
  private readonly patchPrefix: RawName;
  readonly omitted: Omitted = { left_out: [], ignored: 0 };

  private constructor(
    readonly project: string,
    private readonly mask: ValueMask,
  ) {
    this.patchPrefix = patchPrefixOf(project);
  }

  /** `whenGitFails` stands in for the paths that git ignores, or throws. */
  static async of(
    { folder, record, mask }: Subject,
    paths: string[] = [],
    whenGitFails: (error: unknown) => Set<RawName> = explainGit,
  ): Promise<Review> {
    const { project, hasView } = record;
    if (!project || !hasView) throw noView();
    const review = new Review(project, mask);
    const found = await listChanges(folder, project);
    // An odd name is listed quoted, and can be given back in that form.
    const listedAs = new Map(paths.length > 0 ? found.map(({ path }) => [review.nameOf(path), path]) : []);
    const wanted = paths.map((path) => listedAs.get(path) ?? inProject(path, project, folder.workdir));
    const isWanted = ({ path }: Change) =>
      paths.length === 0 || wanted.some((one) => one === "." || isWithin(path, one));
    const isOurs = savedFigureTest(folder.temp);
    const all = found.filter((change) => isWanted(change) && !isOurs(change));
    const isKnown = (one: RawName) =>
      all.some(({ path }) => isWithin(path, one)) || unlessUnreadable(() => statsIn(project, one), undefined);
    const unknown = wanted.filter((one) => !isKnown(one)).map((one) => review.nameOf(one));
    if (unknown.length > 0) throw noSuchPaths(unknown, record.sessionId);
    const names = all.map(({ path }) => path);
    const ignored = await ignoredAmong(project, names, {
      home: folder.home,
      userHome: record.userHome,
    }).catch(whenGitFails);
    const heldBack = new HeldBack(project, record, mask);
    const pace = pacer();
    review.omitted.ignored = ignored.size;
    for (const change of all.sort((one, other) => (one.path < other.path ? -1 : 1))) {
      if (ignored.has(change.path)) {
        if (change.kind === "modified") review.ignoredEdits.push(change);
        continue;
      }
      await pace();
      const reason = unlessUnreadable(() => heldBack.reasonFor(change), UNREADABLE);
      if (reason) review.leaveOut(change, reason);
      else if (unlessUnreadable(() => isInProject(project, change), false))
        review.alreadyApplied.push(review.nameOf(change.path));
      else review.changes.push(change);
    }
    return review;
  }

  listed({ path, kind }: Pick<Change, "path" | "kind">): ListedChange {
    return { path: this.nameOf(path), kind };
  }

  nameOf(path: RawName): string {
    return shownPath(this.mask.whole(Buffer.from(path, "latin1")).toString("latin1"));
  }

  leaveOut({ path }: Change, reason: string): undefined {
    this.omitted.left_out.push({ path: this.nameOf(path), reason });
  }

  /** Reads a change. Where its base is not known, the project's present file stands in. */
  read(change: Change): Sides | undefined {
    const { path, base, now } = change;
    const sides = unlessUnreadable(
      () => ({
        before: base === "unknown" ? findInProject(this.project, path).version : versionOf(base),
        after: versionOf(now),
      }),
      undefined,
    );
    if (!sides) return this.leaveOut(change, UNREADABLE);
    return sides.before || sides.after ? sides : undefined;
  }

  /** A granted value must reach the project neither unseen nor as its mask. */
  readToWrite(change: Change): Sides | undefined {
    const sides = this.read(change);
    const reason = sides && addsGrantedValue(this.mask, sides.before, sides.after);
    return reason ? this.leaveOut(change, reason) : sides;
  }

  diff(path: RawName, { before, after }: Sides): string {
    const masked = (side?: Version) => side && { ...side, bytes: this.mask.whole(side.bytes) };
    return readableDiff(path, masked(before), masked(after));
  }

  patch(change: Change): string {
    const sides = this.readToWrite(change);
    const holdsValue = (text: Buffer) => this.mask.finder.find(text).length > 0;
    if (!sides) return "";
    if (change.base !== "unknown" || !sides.before)
      return exactPatch(this.patchPrefix + change.path, sides.before, sides.after, holdsValue);
    // A patch against the present file would undo the person's edits with no conflict.
    const beside = change.path + SESSIONS_SIDE;
    this.leaveOut(
      change,
      `its base is not known${sides.after ? `, so the patch adds it as ${this.nameOf(beside)}` : ""}`,
    );
    return sides.after ? exactPatch(this.patchPrefix + beside, undefined, sides.after, holdsValue) : "";
  }
}

export async function countChanges(subject: Subject): Promise<number> {
  return (await Review.of(subject)).changes.length;
}

const UNREADABLE = "it cannot be read, or is being replaced";

function unlessUnreadable<T, Else>(work: () => T, otherwise: Else): T | Else {
  try {
    return work();
  } catch (error) {
    if (ENTRY_CHANGED.includes(errnoOf(error) ?? "")) return otherwise;
    throw error;
  }
}

function isInProject(project: string, { path, now }: Change): boolean {
  const stats = statsIn(project, path);
  if (!stats || !now) return !stats && !now;
  return stats.size === now.size && isSame(findInProject(project, path).version, versionOf(now));
}

export function versionOf(side: Side | undefined): Version | undefined {
  return side && { mode: side.type === "link" ? LINK : modeOf(side.mode), bytes: side.read() };
}

function inProject(given: string, project: string, workdir: string): RawName {
  const root = [workdir, project].find(
    (folder) => isAbsolute(given) && isWithin(posix.normalize(given), folder),
  );
  const path = posix.join(root ? relative(root, given) : given, ".").replace(/\/$/, "");
  if (given !== "" && !/^(\/|\.\.(\/|$)|$)/.test(path)) return rawName(path);
  throw new Refusal(
    "validation",
    `${quote(given)} is not in the project, ${project}.`,
    "Name a file or a folder of the project, or none for all changes.",
  );
}

function noSuchPaths(paths: string[], sessionId: string): Refusal {
  return new Refusal(
    "not_found",
    `Neither the project nor the session's changes have ${paths.join(", ")}.`,
    `Name no path to list all the changes, as in: sessionwell diff ${sessionId}`,
  );
}

function noView(): Refusal {
  return new Refusal(
    "conflict",
    "This session's workdir does not show a project, so it has no changes to one.",
    "session_files lists its files, and the person can take one with `sessionwell cp`.",
  );
}

function explainGit(error: unknown): never {
  if (!(error instanceof GitFailure)) throw error;
  throw new Refusal(
    "conflict",
    `Git could not say which of the project's files it ignores: ${error.message}.`,
    "Check that `git status` works in the project, and try again.",
  );
}
