/** Folders that are granted before they exist. */
import { existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { errnoOf, Refusal } from "../../core/errors.ts";
import { Folder, rawName } from "../../infra/files/folder.ts";

/** For a path that does not exist: the nearest one above it that does, and the next one down. */
export function nearestExisting(path: string): { existing: string; missing: string } {
  return existsSync(dirname(path))
    ? { existing: dirname(path), missing: path }
    : nearestExisting(dirname(path));
}

/** Follows no link, since code may be able to write somewhere above the folder. */
export function makeGrantedFolder(path: string): void {
  const step = (parent: Folder, name: string) => {
    if (!parent.stat(name)) mkdirSync(parent.pathOf(name));
    return parent.enter(name);
  };
  try {
    rawName(path)
      .split("/")
      .slice(1)
      .reduce((parent, name) => parent.use((folder) => step(folder, name)), Folder.open("/"))
      .use(() => {});
  } catch (error) {
    throw new Refusal(
      "permission_denied",
      `Nothing was granted: the folder ${path} could not be made (${errnoOf(error)}).`,
      "Name a path with no link on its way, in a folder that you may write.",
    );
  }
}
