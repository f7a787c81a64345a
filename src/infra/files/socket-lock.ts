/**
 * A lock on a folder, such as a supervisor's on its session: the holder listens on `socket.N` there. Node has no file
 * locks, and removing a dead socket to bind a new one is a race, so each holder takes the next N with an atomic link.
 */

import { linkSync, rmSync, symlinkSync } from "node:fs";
import type { Server, Socket } from "node:net";
import { unless } from "../../core/errors.ts";
import { isOnLocalDisk } from "../../core/file-systems.ts";
import { namesIn } from "../../core/paths.ts";
import { connectTo } from "./sockets.ts";

function generations(folder: string): number[] {
  const names = namesIn(folder);
  return names.flatMap((name) => (/^socket\.\d+$/.test(name) ? [Number(name.slice("socket.".length))] : []));
}

function newest(folder: string): number {
  return Math.max(0, ...generations(folder));
}

/** Gives undefined when no live process holds the folder's lock. */
export function connectToLockHolder(folder: string): Promise<Socket | undefined> {
  return connectToGeneration(folder, newest(folder));
}

async function connectToGeneration(folder: string, generation: number): Promise<Socket | undefined> {
  return generation === 0 ? undefined : connectTo(folder, `socket.${generation}`);
}

/** Locks the current folder for as long as `server` listens. Gives false when another process has the lock. */
export async function lockCurrentFolder(server: Server): Promise<boolean> {
  const last = newest(".");
  const rival = await connectToGeneration(".", last);
  rival?.destroy();
  if (rival) return false;
  const draft = `draft.${last + 1}.${process.pid}`;
  rmSync(draft, { force: true });
  await new Promise<void>((resolve, reject) => server.once("error", reject).listen(draft, resolve));
  // On FUSE, a socket's hard link can be another file to the kernel, and some shares have no hard links.
  const keepsDraft = !isOnLocalDisk(".");
  const linked = unless(["EEXIST", "ENOENT"], () => {
    (keepsDraft ? symlinkSync : linkSync)(draft, `socket.${last + 1}`);
    return true;
  });
  if (!keepsDraft || !linked) rmSync(draft, { force: true });
  // The number may be free only because a later holder has tidied it away.
  if (!linked || newest(".") !== last + 1) return false;
  for (const name of namesIn("."))
    if (Number(/^(?:socket|draft(?=\.\d+\.))\.(\d+)/.exec(name)?.[1]) <= last) rmSync(name, { force: true });
  return true;
}
