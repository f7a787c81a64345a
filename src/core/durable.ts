import { closeSync, fsyncSync, mkdirSync, mkdtempSync, openSync, renameSync, rmSync } from "node:fs";
import { open, rename, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { unless } from "./errors.ts";
import { newToken } from "./ids.ts";

export const DRAFT_SUFFIX = ".draft";

/** Puts a file's content, or a folder's list of names, on disk. */
export async function syncPath(path: string): Promise<void> {
  const handle = await open(path, "r");
  await handle.sync().finally(() => handle.close());
}

/** Like `syncPath`, for a caller that holds a lock and so cannot yield. */
export function syncPathNow(path: string | Buffer): void {
  const descriptor = openSync(path, "r");
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Writes a file whose name appears only once its content is on disk. To make the name durable too, sync the folder. */
export async function writeWhole(path: string, content: string | Buffer): Promise<void> {
  const draft = `${path}.${newToken()}${DRAFT_SUFFIX}`;
  try {
    await writeFile(draft, content, { mode: 0o600, flush: true });
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
}

export async function writeDurably(path: string, content: string): Promise<void> {
  await writeWhole(path, content);
  await syncPath(dirname(path));
}

/** `fill` makes a folder under a draft name, so that it appears whole. Of two processes, the first to finish wins. */
export function makeFolderWhole(
  folder: string,
  fill: (draft: string) => void,
  draftPrefix = `${folder}-`,
): void {
  mkdirSync(dirname(folder), { recursive: true });
  const draft = mkdtempSync(draftPrefix);
  try {
    fill(draft);
    unless(["ENOTEMPTY", "EEXIST"], () => renameSync(draft, folder));
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}
