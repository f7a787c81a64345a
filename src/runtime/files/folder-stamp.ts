/** Tells whether folders that nothing watches have changed, from the sizes and times of all that they hold. */
import { createHash } from "node:crypto";
import type { Stats } from "node:fs";
import { unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { pacer } from "../../core/timing.ts";
import { ENTRY_CHANGED, Folder, OUR_PREFIX, type RawName } from "../../infra/files/folder.ts";
import { isSettled, MOST_DEPTH } from "../../snapshots/capture.ts";

export interface Subfolder {
  root: string;
  names: RawName[];
}

/** Two stamps are equal only if nothing changed between them. */
export async function stampOf(subfolders: Subfolder[]): Promise<string> {
  const hash = createHash("sha256");
  const pace = pacer();
  const add = (stats: Stats) =>
    hash.update(isSettled(stats) ? `${stats.ino} ${stats.size} ${stats.ctimeMs}\n` : newToken());
  const walk = async (open: () => Folder, depth: number): Promise<void> => {
    await unless(ENTRY_CHANGED, open)?.useAsync(async (folder) => {
      add(folder.stats());
      await pace();
      for (const name of await folder.pacedNames()) {
        const stats = !name.startsWith(OUR_PREFIX) && folder.stat(name);
        if (!stats) continue;
        add(stats);
        if (stats.isDirectory() && depth < MOST_DEPTH) await walk(() => folder.enter(name), depth + 1);
      }
    });
  };
  try {
    for (const { root, names } of subfolders) await walk(() => Folder.openBelow(root, names), names.length);
    return hash.digest("hex");
  } catch {
    // What cannot be read may have changed.
    return newToken();
  }
}
