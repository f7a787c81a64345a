import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { removeTree } from "../../../infra/files/trees.ts";

export async function inTempFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "sessionwell-notebook-"));
  try {
    return await work(folder);
  } finally {
    await removeTree(folder);
  }
}
