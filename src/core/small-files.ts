import { type Dirent, readdirSync, readFileSync, statSync } from "node:fs";
import { attempt } from "./errors.ts";
import { MB } from "./text.ts";

/** For a file of the project's, which may be a link to a device that never ends. Empty when it cannot be read. */
export function smallText(path: string): string {
  return (
    attempt(() => {
      const stats = statSync(path);
      return stats.isFile() && stats.size <= 16 * MB ? readFileSync(path, "utf8") : "";
    }) ?? ""
  );
}

/** Empty when it cannot be listed. */
export function entriesOf(folder: string): Dirent[] {
  return attempt(() => readdirSync(folder, { withFileTypes: true })) ?? [];
}
