import { closeSync, openSync } from "node:fs";
import { createConnection, type Socket } from "node:net";
import { errnoOf } from "../../core/errors.ts";
import { descriptorPath } from "../../core/paths.ts";

const NOBODY_THERE = ["ENOENT", "ECONNREFUSED", "ECONNRESET", "ENOTDIR"];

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

/** Node silently cuts a socket's path at about 100 bytes. It binds and connects before it returns. */
export function withShortPath<T>(folder: string, name: string, use: (path: string) => T): T {
  if (process.platform === "linux") {
    const fd = openSync(folder, "r");
    try {
      return use(`${descriptorPath(fd)}/${name}`);
    } finally {
      closeSync(fd);
    }
  }
  const before = process.cwd();
  process.chdir(folder);
  try {
    return use(name);
  } finally {
    process.chdir(before);
  }
}
