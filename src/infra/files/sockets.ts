import { closeSync, openSync } from "node:fs";
import { createConnection, type Socket } from "node:net";
import { attempt, errnoOf } from "../../core/errors.ts";
import { descriptorPath } from "../../core/paths.ts";

// macOS says ENOTSOCK of a file that is no socket, where Linux says ECONNREFUSED.
const NOBODY_THERE = ["ENOENT", "ECONNREFUSED", "ECONNRESET", "ENOTDIR", "ENOTSOCK"];
// The limit on macOS. Linux takes four more.
const LONGEST_PATH_BYTES = 103;

/** Undefined when nobody listens there. */
export async function connectTo(folder: string, name: string): Promise<Socket | undefined> {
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

/** Node silently cuts a socket's path that is too long. It binds and connects before it returns. */
export function withShortPath<T>(folder: string, name: string, use: (path: string) => T): T {
  const path = `${folder}/${name}`;
  if (Buffer.byteLength(path) <= LONGEST_PATH_BYTES) return use(path);
  if (process.platform === "linux") {
    const fd = openSync(folder, "r");
    try {
      return use(`${descriptorPath(fd)}/${name}`);
    } finally {
      closeSync(fd);
    }
  }
  const before = attempt(() => process.cwd()) ?? "/";
  process.chdir(folder);
  try {
    return use(name);
  } finally {
    // The folder that we started in may be gone, as a removed worktree is.
    if (!attempt(() => process.chdir(before) ?? true)) process.chdir("/");
  }
}
