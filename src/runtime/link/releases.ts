/** Which of two builds is the later, and which one a session has moved to. */
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { DISK_FULL, unless } from "../../core/errors.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import { PROTOCOL_VERSION, type Release } from "./protocol.ts";

const SUCCESSOR_FILE = "successor.json";

export function releaseAt(runtime: string, version: string): Release {
  const installedAt = statSync(runtime).mtimeMs;
  return { version, runtimeHash: basename(runtime), protocol: PROTOCOL_VERSION, installedAt };
}

export function isLater(one: Release, other: Release): boolean {
  const numbers = ({ version }: Release) => version.replace(/[-+].*/, "");
  const order = numbers(one).localeCompare(numbers(other), "en", { numeric: true });
  return (order || one.installedAt - other.installedAt) > 0;
}

/** The file is only a hint, so a missing or torn one means no successor. */
export function successorOf(folder: SessionFolder): Release | undefined {
  try {
    const release: Release = JSON.parse(readFileSync(join(folder.path, SUCCESSOR_FILE), "utf8"));
    return /^\w+$/.test(release.runtimeHash) && typeof release.version === "string" ? release : undefined;
  } catch {
    return undefined;
  }
}

export function noteSuccessor(folder: SessionFolder, release: Release): void {
  const known = successorOf(folder);
  if (known && isLater(known, release)) return;
  unless(DISK_FULL, () => writeFileSync(join(folder.path, SUCCESSOR_FILE), JSON.stringify(release)));
}
