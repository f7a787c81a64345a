/** Tells the displays that a worker saved from files of the same names that code wrote. */
import { attempt } from "../../core/errors.ts";
import { sha256 } from "../../core/ids.ts";
import type { Change } from "../view/list-changes.ts";
import { findInProject, LARGEST_CHANGE_BYTES } from "./real-project.ts";

const NAMES = /^figures\/(figure|page|chart)-\d+\.\w+$/;
/** The worker notes each file's hash here. Snapshots have the temp folder, so a fork has the list too. */
const LIST = ".saved-figures";

export function savedFigureTest(temp: string): (change: Change) => boolean {
  let hashes: Set<string> | undefined;
  return ({ path, kind, now }) => {
    if (kind !== "added" || !NAMES.test(path) || !now || now.size > LARGEST_CHANGE_BYTES) return false;
    hashes ??= new Set(attempt(() => findInProject(temp, LIST).version?.bytes.toString().split("\n")));
    return hashes.has(`${attempt(() => sha256(now.read()))} ${path}`);
  };
}
