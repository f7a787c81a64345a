import { mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { unless } from "../../src/core/errors.ts";

/** A folder for one test. */
export function scratchFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "sw-unit-")));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function filesUnder(folder) {
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name));
}

/** A live session's drafts may go between the listing and the read. */
export function filesHolding(folder, text) {
  return filesUnder(folder).filter((path) => unless(["ENOENT"], () => readFileSync(path).includes(text)));
}

/** The size of the files directly in a folder. */
export function bytesIn(folder) {
  const files = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isFile());
  return files.reduce((sum, { name }) => sum + statSync(join(folder, name)).size, 0);
}
