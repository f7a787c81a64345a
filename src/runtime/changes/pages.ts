import { Refusal } from "../../core/errors.ts";
import { sha256 } from "../../core/ids.ts";
import { cursorAfter, keyAfter } from "../../core/paging.ts";
import { fitting } from "../../core/text.ts";
import { pacer } from "../../core/timing.ts";
import type { ChangesPage, ChangesQuery } from "../../device/changes.ts";
import { hasOwnRefs } from "../view/git-private.ts";
import type { Change } from "../view/list-changes.ts";
import { Review, type Subject } from "./review.ts";

const LIST = "changes";
const UNKNOWN_BASE =
  "# What the session began with is not known, so this compares with the project as it is now.\n";

/** A page ends after a file, or inside one that is longer than a page. */
export async function readChanges(subject: Subject, query: ChangesQuery): Promise<ChangesPage> {
  const review = await Review.of(subject, query.paths);
  const [, at = "0", digest = "", from = ""] = /^(\d+) (\w*) (.*)$/s.exec(keyAfter(LIST, query) ?? "") ?? [];
  const remaining = review.changes.filter(({ path }) => path >= from);
  if (digest && remaining[0]?.path !== from) throw changedMeanwhile();
  const listed = remaining.map((change) => review.listed(change));
  const changes = fitting(listed, query.mostCharacters);
  const textOf = (change: Change) => {
    if (query.form === "patch") return review.patch(change);
    const sides = review.read(change);
    return sides ? (change.base === "unknown" ? UNKNOWN_BASE : "") + review.diff(change.path, sides) : "";
  };
  const pace = pacer();
  let diff = "";
  let next: string | undefined;
  for (const [index, change] of remaining.entries()) {
    await pace();
    next = `0  ${change.path}`;
    if (index >= changes.length) break;
    const text = textOf(change);
    const start = index === 0 ? Number(at) : 0;
    if (start > 0 && digestOf(text) !== digest) throw changedMeanwhile();
    if (diff.length + text.length - start <= query.mostCharacters) {
      diff += text.slice(start);
      next = undefined;
      continue;
    }
    if (diff === "") {
      diff = leadingLines(text.slice(start, start + query.mostCharacters));
      next = `${start + diff.length} ${digestOf(text)} ${change.path}`;
    }
    break;
  }
  return {
    changes,
    change_count: review.changes.length,
    has_commits: hasOwnRefs(subject.folder.workdir),
    diff,
    next_cursor: next && cursorAfter(LIST, next),
    ...review.omitted,
  };
}

function leadingLines(text: string): string {
  return text.slice(0, text.lastIndexOf("\n") + 1) || text.replace(/[\ud800-\udbff]$/, "");
}

function digestOf(text: string): string {
  return sha256(text).slice(0, 12);
}

function changedMeanwhile(): Refusal {
  return new Refusal(
    "conflict",
    "The session has changed the file since the page before.",
    "Ask again from the start, without a cursor.",
  );
}
