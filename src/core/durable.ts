import { closeSync, fsyncSync, openSync } from "node:fs";
import { open, rename, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { newToken } from "./ids.ts";

export const DRAFT_SUFFIX = ".draft";

/** A file's content, or a folder's list of names. */
export async function syncPath(path: string): Promise<void> {
  const handle = await open(path, "r");
  await handle.sync().finally(() => handle.close());
}

/** The same, for a caller that holds a lock and so cannot yield. */
export function syncPathNow(path: string): void {
  const descriptor = openSync(path, "r");
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** The name appears only once the content is on disk. To keep the name too, sync the folder. */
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
