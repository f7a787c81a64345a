/** In a fork or an import, makes the session's absolute links lead where they did: into its own view, or its project. */
import { renameSync, symlinkSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { ENTRY_CHANGED, type Folder, OUR_PREFIX, type RawName } from "../../infra/files/folder.ts";
import { MOST_DEPTH } from "../../snapshots/capture.ts";
import { openFolder, targetOf } from "./contents.ts";
import type { Roots } from "./departures.ts";
import { toRaw } from "./path-map.ts";
import type { StoredView } from "./stored-view.ts";

/** Call it before the view is filled, while the workdir holds only what a restore has brought. */
export async function relink({ departures, folder }: StoredView, project: string): Promise<void> {
  const [before, now] = [departures.roots, { workdir: folder.workdir, project }];
  if (isDeepStrictEqual(before, now)) return;
  if (before) await openFolder(now.workdir, "")?.useAsync((top) => relinkIn(top, before, now, 0));
  departures.setRoots(now);
}

async function relinkIn(folder: Folder, before: Roots, now: Roots, depth: number): Promise<void> {
  for (const name of await folder.pacedNames(ENTRY_CHANGED)) {
    const stats = unless(ENTRY_CHANGED, () => folder.stat(name));
    if (stats?.isDirectory() && depth < MOST_DEPTH)
      await unless(ENTRY_CHANGED, () => folder.enter(name))?.useAsync((child) =>
        relinkIn(child, before, now, depth + 1),
      );
    const target = stats?.isSymbolicLink() && moved(targetOf(folder, name) ?? "", before, now);
    if (!target) continue;
    // Code may have made the folder read-only.
    unless(["EACCES", "ENAMETOOLONG"], () => {
      const draft = folder.pathOf(OUR_PREFIX + newToken());
      symlinkSync(Buffer.from(target, "latin1"), draft);
      renameSync(draft, folder.pathOf(name));
    });
  }
}

function moved(target: RawName, before: Roots, now: Roots): RawName | undefined {
  for (const root of ["workdir", "project"] as const) {
    // An archive's record may hold anything.
    const [from, to] = [toRaw(String(before[root])), toRaw(now[root])];
    if (from.startsWith("/") && `${target}/`.startsWith(`${from}/`))
      return from === to ? undefined : to + target.slice(from.length);
  }
  return undefined;
}
