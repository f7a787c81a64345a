/** Makes way in the workdir for the link to a granted path, and brings the session's files back when the grant ends. */
import { unlinkSync } from "node:fs";
import { unless } from "../../core/errors.ts";
import { pacer } from "../../core/timing.ts";
import type { Folder, RawName } from "../../infra/files/folder.ts";
import { targetOf } from "./contents.ts";
import type { Examiner } from "./examiner.ts";
import { isAtOrBelow, nameOf, parentOf } from "./path-map.ts";
import { removeUnlessUsed } from "./removing.ts";
import { shelve, unshelve } from "./shelf.ts";
import type { StoredView } from "./stored-view.ts";

/** Removes the project's copies at `path`, whose parent is `to`. Says whether private files went on the shelf. */
export async function clearForGrant(
  stored: StoredView,
  examiner: Examiner,
  to: Folder | undefined,
  path: RawName,
  isLinked: boolean,
): Promise<boolean> {
  const { ledger, departures, folder } = stored;
  const pace = pacer();
  if (!departures.isShelved(path)) await examiner.examinePaths([path]);
  const isPrivate = (other: RawName) => isAtOrBelow(other, path) && !departures.isShelved(other);
  const hasDeparted = [...departures.paths].some(([other]) => isPrivate(other));
  const own = [...ledger.entries]
    .filter(([other]) => isAtOrBelow(other, path))
    .sort(([a], [b]) => b.length - a.length);
  for (const [other, { type }] of own) {
    await pace();
    if (!departures.get(other) && type !== "folder") ledger.willWrite(other);
    examiner.inWorkdir(parentOf(other), (parent) => {
      if (!parent || departures.get(other)) return;
      if (type === "folder") removeUnlessUsed(parent, nameOf(other));
      else if (type !== "granted" || isLinked || other !== path)
        unless(["ENOENT"], () => unlinkSync(parent.pathOf(nameOf(other))));
    });
    ledger.delete(other);
  }
  stored.save();
  if (hasDeparted || (to?.stat(nameOf(path)) && !(isLinked && own.length === 0))) {
    departures.setShelved([...new Set([...departures.shelved, path])]);
    shelve(folder.workdir, path);
    return true;
  }
  return false;
}

export function endGrant(
  { departures, ledger, folder }: StoredView,
  examiner: Examiner,
  path: RawName,
): void {
  examiner.inWorkdir(parentOf(path), (parent) => {
    if (parent && targetOf(parent, nameOf(path)) === examiner.realPathOf(path))
      unlinkSync(parent.pathOf(nameOf(path)));
  });
  ledger.delete(path);
  unshelve(folder.workdir, path);
  departures.setShelved(departures.shelved.filter((other) => other !== path));
}
