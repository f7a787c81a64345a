import { isUtf8 } from "node:buffer";
import * as fs from "node:fs";
import { dirname, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { DRAFT_SUFFIX, syncPath, writeDurably } from "../../core/durable.ts";
import { Refusal, unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { canonical, smallText } from "../../core/paths.ts";
import { CONFIG_VERSION } from "../../core/settings/config-json.ts";
import { edit, type Format, unusable } from "./format.ts";
import { json } from "./json.ts";

export interface ConfigFile {
  path: string;
  format: Format;
  /** True when the client writes the file only while holding the folder PATH.lock. */
  isLocked?: boolean;
}

/** Undefined stands for no file. */
export type Content = string | undefined;

const QUIET_MS = 100;
const MOST_ATTEMPTS = 50;
const STALE_LOCK_MS = 10_000;

export function readContent(path: string): Content {
  const bytes = unless(["ENOENT"], () => fs.readFileSync(path));
  if (bytes && !isUtf8(bytes)) throw unusable("it is not UTF-8 text");
  return bytes?.toString();
}

/** Applies `change` to what the file holds at the moment it is replaced, which may be later than a preview. */
export async function updateFile(file: ConfigFile, change: (content: Content) => Content): Promise<void> {
  fs.mkdirSync(dirname(file.path), { recursive: true, mode: 0o700 });
  const unlock = file.isLocked ? await lock(`${file.path}.lock`) : undefined;
  try {
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      const target = targetOf(file.path);
      if (replace(target, change)) return await syncPath(dirname(target));
      await sleep(QUIET_MS);
    }
    throw busy();
  } finally {
    unlock?.();
  }
}

/** Sets one key in Sessionwell's own config.json, and keeps the person's comments and layout. */
export async function saveSetting(configPath: string, key: string, value: string): Promise<void> {
  const before = smallText(configPath);
  const after = edit(before, json, (config) =>
    config[key] === value ? config : { version: CONFIG_VERSION, ...config, [key]: value },
  );
  if (after !== before) await writeDurably(canonical(configPath), after);
}

/** False when another program is writing the file. */
function replace(path: string, change: (content: Content) => Content): boolean {
  const stats = fs.statSync(path, { throwIfNoEntry: false });
  // A client that writes in place leaves its file empty or half done for a moment.
  if (stats && Math.abs(Date.now() - stats.mtimeMs) < QUIET_MS) return false;
  const before = readContent(path);
  const after = change(before);
  if (after === before) return true;
  if (stats && !(stats.mode & 0o200)) {
    throw new Refusal(
      "permission_denied",
      "Left untouched: it is read-only.",
      "Make it writable, and run this again.",
    );
  }
  const draft = `${path}.${newToken()}${DRAFT_SUFFIX}`;
  try {
    fs.writeFileSync(draft, after ?? "", { mode: 0o600, flush: true });
    if (stats) {
      unless(["EPERM"], () => fs.chownSync(draft, stats.uid, stats.gid));
      fs.chmodSync(draft, stats.mode);
    }
    const isAsItWas =
      readContent(path) === before &&
      fs.statSync(path, { throwIfNoEntry: false })?.mtimeMs === stats?.mtimeMs;
    if (!isAsItWas) return false;
    if (after === undefined) fs.rmSync(path);
    // A rename would part a hard-linked file from its other names.
    else if (stats && stats.nlink > 1) fs.writeFileSync(path, after, { flush: true });
    else fs.renameSync(draft, path);
    return true;
  } finally {
    fs.rmSync(draft, { force: true });
  }
}

/** Follows links, even to a file that is not there yet. */
function targetOf(path: string): string {
  const real = canonical(path);
  if (unless(["ENOENT"], () => fs.statSync(real))) return real;
  const link = unless(["ENOENT", "EINVAL"], () => fs.readlinkSync(real));
  return link === undefined ? real : targetOf(resolve(dirname(real), link));
}

async function lock(folder: string): Promise<() => void> {
  const unlock = () => unless(["ENOENT"], () => fs.rmdirSync(folder));
  for (const end = Date.now() + 1.5 * STALE_LOCK_MS; Date.now() < end; await sleep(QUIET_MS)) {
    const held = fs.statSync(folder, { throwIfNoEntry: false });
    if (held && Date.now() - held.mtimeMs > STALE_LOCK_MS) unlock();
    if (unless(["EEXIST"], () => fs.mkdirSync(folder) ?? true)) return unlock;
  }
  throw busy();
}

function busy(): Refusal {
  return new Refusal(
    "conflict",
    "Left untouched: another program keeps writing it.",
    "Close the client, and run this again.",
  );
}
