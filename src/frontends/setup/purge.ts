import { Refusal } from "../../core/errors.ts";
import { isDeletedButOpen } from "../../core/file-systems.ts";
import { isWithin, namesIn } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { quote } from "../../core/text.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { DOCTOR_FILE } from "../../infra/home/broken-promises.ts";
import { CLOCK_FILE } from "../../infra/home/clock.ts";
import {
  BINDING_FILE,
  DATABASE_FILE,
  holdsRecords,
  PATCHES_FOLDER,
  RECORDS_FOLDER,
} from "../../infra/home/home.ts";
import { MACHINES_FOLDER, OWNER_FOLDER, otherMachines } from "../../infra/home/machines.ts";
import { LocalSessions } from "../../runtime/local/local-sessions.ts";
import { PROGRAM_FOLDER } from "./launch.ts";
import { UNDO_FOLDER } from "./undo-notes.ts";

export const OUR_NAMES = [
  ...[
    UNDO_FOLDER,
    PROGRAM_FOLDER,
    "config.json",
    "grants",
    "sessions",
    "snapshots",
    "blobs",
    "cache",
    "removed-v1",
  ],
  ...[
    "hooks-v1",
    "laptop-v1",
    "laptop-v1.copy",
    "runtime",
    "locks",
    "scratch",
    "trash",
    "device",
    "reserve",
    CLOCK_FILE,
    OWNER_FOLDER,
    MACHINES_FOLDER,
    DOCTOR_FILE,
    BINDING_FILE,
    PATCHES_FOLDER,
    RECORDS_FOLDER,
    ".DS_Store",
  ],
  ...["", "-wal", "-shm", "-journal"].map((ending) => DATABASE_FILE + ending),
];
const DRAFT_FOLDER = /^((handoff|transfer)-\d+|machine-v1)-\w{6}$/;

export function belongsInHome(name: string): boolean {
  return OUR_NAMES.includes(name) || DRAFT_FOLDER.test(name) || isDeletedButOpen(name);
}

/** Refuses a folder that Sessionwell did not fill, or that holds anything else. False when there is nothing to delete. */
export function checkPurge(settings: Settings): boolean {
  const { namedHome: home, userHome } = settings;
  const others = otherMachines(settings);
  if (others.length > 0)
    throw new Refusal(
      "conflict",
      `${home} is not deleted: ${others.join(", ")} may have live sessions in it. Nothing was changed.`,
      "Leave out --purge, stop the sessions on each machine, and then delete the folder.",
    );
  const names = namesIn(home);
  if (names.length === 0) return false;
  const foreign = names.find((name) => !belongsInHome(name));
  const isMarked = holdsRecords(home) || names.includes(UNDO_FOLDER);
  if (isMarked && !foreign && !isWithin(userHome, home)) return true;
  const reason = foreign
    ? `it holds ${quote(foreign)}, which is not Sessionwell's`
    : "it is not a Sessionwell home";
  throw new Refusal(
    "conflict",
    `${home} is not deleted: ${reason}. Nothing was changed.`,
    "Check SESSIONWELL_HOME, move your own files out of it, or leave out --purge.",
  );
}

export function countSessions(settings: Settings): number {
  return new LocalSessions(settings).ids().length;
}

export async function purge(settings: Settings): Promise<void> {
  checkPurge(settings);
  const sessions = new LocalSessions(settings);
  for (const sessionId of sessions.ids()) await sessions.remove(sessionId);
  await sessions.emptyTrash();
  await removeTree(settings.namedHome);
}
