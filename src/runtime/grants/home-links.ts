import { join, relative } from "node:path";
import { isWithin, namesIn } from "../../core/paths.ts";
import type { SessionRecord } from "../../device/device.ts";

/** Code has a private `~`. These links, by their path in it, make `~/Downloads` mean what it does outside. */
export function homeLinks({ grants, userHome }: SessionRecord): Record<string, string> {
  const names = [...grants.read, ...grants.write].flatMap((path) => {
    if (isWithin(userHome, path)) return namesIn(userHome).filter((name) => !name.startsWith("."));
    if (!isWithin(path, userHome)) return [];
    const inHome = relative(userHome, path);
    // Folders such as .cache must stay private and writable around what is granted in them.
    return inHome.startsWith(".") ? [inHome] : inHome.split("/", 1);
  });
  return Object.fromEntries(names.map((name) => [name, join(userHome, name)]));
}
