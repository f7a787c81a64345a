import { existsSync } from "node:fs";
import Module from "node:module";
import { isAbsolute, join } from "node:path";

type FindPath = (request: string, paths: string[] | null, ...rest: unknown[]) => unknown;

/** Node remembers each package.json that it did not find, and would misread a package installed later. */
export function searchOnlyWherePresent(): void {
  const loader = Module as unknown as { _findPath: FindPath };
  const findPath = loader._findPath;
  loader._findPath = (request, paths, ...rest) => {
    const name = packageOf(request);
    if (!name || !paths) return findPath(request, paths, ...rest);
    const holdsIt = (folder: string) =>
      ["", ".js", ".json", ".node"].some((ending) => existsSync(join(folder, name + ending)));
    return findPath(request, paths.filter(holdsIt), ...rest);
  };
}

export function packageOf(specifier: string): string | undefined {
  return isAbsolute(specifier) ? undefined : /^(@[^/]+\/)?[^./#][^/:]*(?=\/|$)/.exec(specifier)?.[0];
}
