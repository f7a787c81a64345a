/** Folders in the home that a crash or an upgrade left behind. */

import { lstatSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { build } from "../../core/build.ts";
import { unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { namesIn } from "../../core/paths.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { processTable } from "../../infra/processes/processes.ts";
import type { LocalSessions } from "./local-sessions.ts";

const DRAFT_LASTS_MS = 3600 * 1000;

/** An export or import works in a folder that is named after its process. */
export function abandonedTransfers(home: string): string[] {
  return foldersIn(home).filter((name) => {
    const pid = /^\w+-(\d+)-/.exec(name)?.[1];
    return /^(handoff|transfer)-/.test(name) && !(pid && processTable.isRunning(Number(pid)));
  });
}

/** A supervisor's command line names its runtime. While any live supervisor's line cannot be read, every runtime stays. */
export async function unusedRuntimes(home: string, sessions: LocalSessions): Promise<string[]> {
  const folder = join(home, "runtime");
  const isBeingWritten = (name: string) =>
    name.startsWith("draft-") &&
    Date.now() - (lstatSync(join(folder, name), { throwIfNoEntry: false })?.mtimeMs ?? Date.now()) <
      DRAFT_LASTS_MS;
  const others = foldersIn(folder).filter((name) => name !== build.runtimeHash && !isBeingWritten(name));
  if (others.length === 0) return [];
  const live: string[] = [];
  for (const sessionId of sessions.ids()) {
    if ((await sessions.supervisors.status(sessions.folderOf(sessionId))).alive) live.push(sessionId);
  }
  const commands = await processTable.allCommandLines();
  if (!live.every((sessionId) => commands.includes(`/sessions/${sessionId}`))) return [];
  return others.map((name) => `runtime/${name}`).filter((path) => !commands.includes(`/${path}`));
}

/** The folder is renamed first, since a server of that version would take a half-deleted one for a whole runtime. */
export async function removeRuntime(path: string): Promise<void> {
  const aside = join(dirname(path), `removed-${newToken()}`);
  unless(["ENOENT"], () => renameSync(path, aside));
  await removeTree(aside);
}

function foldersIn(folder: string): string[] {
  return namesIn(folder).filter((name) =>
    lstatSync(join(folder, name), { throwIfNoEntry: false })?.isDirectory(),
  );
}
