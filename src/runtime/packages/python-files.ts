import { lstatSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { unless } from "../../core/errors.ts";
import { namesIn } from "../../core/paths.ts";
import type { Interpreter } from "../../device/device.ts";
import { ENTRY_CHANGED, type Folder, type RawName } from "../../infra/files/folder.ts";
import { discard, textIn } from "./placing.ts";

// The second form is for an interpreter whose path is long or has spaces.
const PYTHON_SHEBANG = /^#!(?:\/bin\/sh\n'''exec' .*\n' '''|.*python.*)\n/;
const MOST_DEPTH = 64;
const STANDARD_VERSION =
  /^(?:\d+!)?\d+(?:\.\d+)*(?:(?:a|b|rc)\d+)?(?:\.post\d+)?(?:\.dev\d+)?(?:\+[a-z\d]+(?:\.[a-z\d]+)*$)?/i;

/** Drops a suffix such as that of Ubuntu's 0.23ubuntu1, at which pip and uv give up on every install. */
export function standardVersion(version: string): string {
  return STANDARD_VERSION.exec(version)?.[0] ?? "0";
}

/** The file that holds a virtual environment's own pip settings. */
export function sitePipConfig({ path }: Interpreter): string {
  return join(path, "../../pip.conf");
}

/** The first column of a wheel's RECORD. */
export function recordedFiles(record: string): string[] {
  return record.split(/\r?\n/).flatMap((line) => {
    const [, quoted, plain] = /^(?:"((?:[^"]|"")+)"|([^,]+)),/.exec(line) ?? [];
    return quoted?.replaceAll('""', '"') ?? plain ?? [];
  });
}

/** Scripts name the interpreter that installed them, and must also work in a fork on another machine. */
export function adaptScripts(folder: string, python: string): void {
  for (const file of namesIn(folder).map((name) => join(folder, name))) {
    const text = lstatSync(file).isFile() ? readFileSync(file, "latin1") : "";
    if (PYTHON_SHEBANG.test(text))
      writeFileSync(file, text.replace(PYTHON_SHEBANG, `#!/usr/bin/env ${python}\n`), "latin1");
  }
}

/** Code can rewrite the RECORD, so it only ever picks among the names that the folder really has. */
export function uninstall(packages: Folder, entry: RawName, trash: string): void {
  const record = unless(ENTRY_CHANGED, () => packages.enter(entry))?.use((folder) =>
    textIn(folder, "RECORD", "latin1"),
  );
  const paths = recordedFiles(record ?? "").map((file) => file.replace(/^(?:\.\.\/){3}/, "").split("/"));
  removeListed(
    packages,
    paths.filter(({ length }) => length <= MOST_DEPTH),
    trash,
  );
  discard(packages, entry, trash);
}

function removeListed(folder: Folder, paths: RawName[][], trash: string): void {
  const below = new Map<RawName, RawName[][]>(folder.names().map((name) => [name, []]));
  for (const [name = "", ...rest] of paths) below.get(name)?.push(rest);
  for (const [name, inner] of below) {
    if (inner.length === 0 && name !== "__pycache__") continue;
    const isShared =
      name !== "__pycache__" &&
      unless(ENTRY_CHANGED, () => folder.enter(name))?.use((child) => {
        removeListed(child, inner, trash);
        return child.names().length > 0;
      });
    if (!isShared) discard(folder, name, trash);
  }
}
