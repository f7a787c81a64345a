/** Names on a file system that ignores case, as macOS's and Windows's do. */
import { lstatSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt } from "./errors.ts";
import { canonical } from "./paths.ts";

/** Two names with the same result are one file there. macOS also ignores how an accent is written. */
export function foldCase(name: string): string {
  return name.normalize().toLowerCase();
}

function inOtherCase(name: string): string {
  return name.replaceAll(/[a-z]/gi, (letter) => (letter < "a" ? letter.toLowerCase() : letter.toUpperCase()));
}

function exists(path: string): boolean {
  return attempt(() => lstatSync(path, { throwIfNoEntry: false })) !== undefined;
}

/** An empty folder is taken to be like the one above it. */
export function ignoresCase(folder: string): boolean {
  const names = attempt(() => readdirSync(folder));
  if (!names) return false;
  const other = names.map(inOtherCase).find((name) => !names.includes(name));
  if (other) return exists(join(folder, other));
  return folder !== "/" && ignoresCase(dirname(folder));
}

/** `canonical`, with each name as its folder lists it. Only macOS's realpath does that by itself. */
export function trueName(given: string): string {
  const path = canonical(given);
  return process.platform === "linux" ? respelled(path) : path;
}

function respelled(path: string): string {
  const [parent, name] = [dirname(path), basename(path)];
  if (path === "/") return path;
  if (!exists(path)) return join(respelled(parent), name);
  if (!exists(join(parent, inOtherCase(name)))) return path;
  const names = attempt(() => readdirSync(parent)) ?? [];
  const listed = names.includes(name) ? name : names.find((one) => foldCase(one) === foldCase(name));
  return join(respelled(parent), listed ?? name);
}
