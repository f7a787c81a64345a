/**
 * A session's supervisor listens on `socket.N` in its folder. Node has no file locks, and removing a
 * dead socket to bind a new one is a race, so each supervisor takes the next N with an atomic link.
 */
import { closeSync, linkSync, openSync, readdirSync, rmSync } from "node:fs";
import { createConnection, type Server, type Socket } from "node:net";
import { errnoOf, unless } from "../../core/errors.ts";

const NOBODY_THERE = ["ENOENT", "ECONNREFUSED", "ECONNRESET", "ENOTDIR"];

function generations(folder: string): number[] {
  const names = unless(["ENOENT"], () => readdirSync(folder)) ?? [];
  return names.flatMap((name) => (/^socket\.\d+$/.test(name) ? [Number(name.slice("socket.".length))] : []));
}

function newest(folder: string): number {
  return Math.max(0, ...generations(folder));
}

/** Undefined when no supervisor is alive. */
export function connectToSupervisor(folder: string): Promise<Socket | undefined> {
  return connectTo(folder, `socket.${newest(folder)}`);
}

async function connectTo(folder: string, name: string): Promise<Socket | undefined> {
  try {
    return await new Promise((resolve, reject) => {
      const socket = withShortPath(folder, name, (path) => createConnection(path));
      socket.once("connect", () => resolve(socket)).once("error", reject);
    });
  } catch (error) {
    if (NOBODY_THERE.includes(errnoOf(error) ?? "")) return undefined;
    throw error;
  }
}

/** Node silently cuts a socket's path at about 100 bytes. It connects before it returns. */
function withShortPath<T>(folder: string, name: string, connect: (path: string) => T): T {
  if (process.platform === "linux") {
    const fd = openSync(folder, "r");
    try {
      return connect(`/proc/self/fd/${fd}/${name}`);
    } finally {
      closeSync(fd);
    }
  }
  const before = process.cwd();
  process.chdir(folder);
  try {
    return connect(name);
  } finally {
    process.chdir(before);
  }
}

/** Makes this process the supervisor of its current folder. False when another one is. */
export async function claimSession(server: Server): Promise<boolean> {
  const last = newest(".");
  const rival = await connectTo(".", `socket.${last}`);
  rival?.destroy();
  if (rival) return false;
  const draft = `draft.${process.pid}`;
  rmSync(draft, { force: true });
  await new Promise<void>((resolve, reject) => server.once("error", reject).listen(draft, resolve));
  const linked = unless(["EEXIST"], () => {
    linkSync(draft, `socket.${last + 1}`);
    return true;
  });
  rmSync(draft);
  // The number may be free only because a later supervisor has tidied it away.
  if (!linked || newest(".") !== last + 1) return false;
  for (const older of generations(".")) if (older <= last) rmSync(`socket.${older}`, { force: true });
  return true;
}
