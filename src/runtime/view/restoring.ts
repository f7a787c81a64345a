/** The view's part in a roll-back, an undo and a fork. */
import { existsSync, rmdirSync, unlinkSync } from "node:fs";
import { attempt } from "../../core/errors.ts";
import { counted, quote } from "../../core/text.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import { openFolder, stampOf } from "./contents.ts";
import { nameOf, parentOf } from "./path-map.ts";
import { StoredView } from "./stored-view.ts";
import type { View } from "./view.ts";

const MOST_NAMED = 20; // @limit restoredNames

export const NO_PROJECT =
  "The session holds changes to a project, but has no project here, so its workdir has only the files that it wrote. Export it, and import that inside the project.";

/** An undo leaves the unchanged copies where they are. This removes those that the session had deleted at that point. */
export function removeDeleted(session: SessionFolder): void {
  const stored = existsSync(session.view) ? attempt(() => StoredView.read(session)) : undefined;
  const deleted = [...(stored?.departures.paths ?? [])].filter(([, { isDeleted }]) => isDeleted);
  for (const [path, { base }] of deleted.sort(([a], [b]) => b.length - a.length)) {
    openFolder(session.workdir, parentOf(path))?.use((folder) => {
      const [stats, place] = [folder.stat(nameOf(path)), folder.pathOf(nameOf(path))];
      if (stats?.isDirectory() && base?.type === "folder") attempt(() => rmdirSync(place));
      else if (stats && stored?.ledger.get(path)?.stamp === stampOf(stats)) attempt(() => unlinkSync(place));
    });
  }
}

/** Fills in the project around the restored files, before variables are loaded that may import from it. Gives the result's note. */
export async function fillRestored(view: View): Promise<string | undefined> {
  const { changedSince } = await view.sync({ compares: true });
  if (changedSince.length === 0) return undefined;
  const more = changedSince.length - MOST_NAMED;
  const named =
    changedSince.slice(0, MOST_NAMED).map(quote).join(", ") + (more > 0 ? ` and ${more} more` : "");
  return `In the project, ${counted(changedSince.length, "file")} changed since then, which a restore does not take back: ${named}.`;
}
