import { mkdirSync, readlinkSync } from "node:fs";
import { posix } from "node:path";
import { errnoOf, Refusal, unless } from "../../core/errors.ts";
import { isWithin } from "../../core/paths.ts";
import { quote } from "../../core/text.ts";
import { Folder, type RawName, rawName } from "../../infra/files/folder.ts";

const MOST_LINKS = 40;
const LONGEST_PATH = 4096; // @limit pathCharacters

export interface Located {
  parent: Folder;
  /** "." where the path names a folder itself. The entry was not a link a moment ago. */
  name: RawName;
  /** The caller's path, tidied and relative to the workdir. */
  path: string;
}

/** A workdir, or a folder below which a path has been resolved already: no link is followed there, and results name `shown`. */
export type Root = string | { path: string; shown: string };

/** Hands `work` the place of a caller's path. Links are resolved here, and only within the workdir. */
export function locate<T>(
  root: Root,
  given: string,
  options: { makeFolders: boolean },
  work: (located: Located) => T,
): T {
  const isWorkdir = typeof root === "string";
  const top = isWorkdir ? root : root.path;
  const relative = relativePath(top, given);
  const path = isWorkdir ? relative : root.shown;
  const held: Folder[] = [];
  try {
    held.push(Folder.open(top));
    const name = walk(held, isWorkdir ? rawName(top) : undefined, relative, options.makeFolders);
    return work({ parent: held.at(-1) as Folder, name, path });
  } catch (error) {
    throw explain(error, path);
  } finally {
    for (const folder of held) folder.close();
  }
}

export function relativePath(workdir: string, given: string): string {
  if (given.includes("\0") || given.length > LONGEST_PATH) {
    throw new Refusal(
      "validation",
      "That is not a valid path.",
      `Use no NUL and at most ${LONGEST_PATH} characters.`,
    );
  }
  const absolute = posix.resolve(workdir, given);
  if (!isWithin(absolute, workdir)) throw outside(given);
  return posix.relative(workdir, absolute);
}

/** Code calls a view `$PROJECT`, so a caller of the file tools may too. The real path would not mean the same file. */
export function pathInView(workdir: string, project: string, given: string): string {
  if (isWithin(given, project) && !isWithin(given, workdir)) {
    throw new Refusal(
      "permission_denied",
      `${quote(given)} is in the real project, and this works on the session's view of it.`,
      `Use the relative path ${quote(posix.relative(project, given) || ".")}.`,
    );
  }
  return given.replace(/^\$(PROJECT|\{PROJECT\})(?=\/|$)/, ".");
}

/** Without `workdir`, no link is followed. */
function walk(held: Folder[], workdir: RawName | undefined, path: string, makeFolders: boolean): RawName {
  const ahead = rawName(path).split("/");
  let links = 0;
  for (let name = ahead.shift(); name !== undefined; name = ahead.shift()) {
    const folder = held.at(-1) as Folder;
    if (name === "" || name === ".") continue;
    if (name === "..") {
      if (held.length === 1) throw outside(path);
      held.pop()?.close();
    } else if (workdir && folder.stat(name)?.isSymbolicLink()) {
      const target = readlinkSync(folder.pathOf(name), "latin1");
      const isAbsolute = target.startsWith("/");
      if (++links > MOST_LINKS || (isAbsolute && !isWithin(target, workdir))) throw outside(path);
      while (isAbsolute && held.length > 1) held.pop()?.close();
      ahead.unshift(...target.slice(isAbsolute ? workdir.length : 0).split("/"));
    } else if (ahead.length === 0) {
      return name;
    } else {
      if (makeFolders) unless(["EEXIST"], () => mkdirSync(folder.pathOf(name)));
      held.push(folder.enter(name));
    }
  }
  return ".";
}

function outside(path: string): Refusal {
  return new Refusal(
    "permission_denied",
    `${quote(path)} does not stay inside the session's workdir.`,
    "Give a path inside the workdir. Any other file that code may read can be opened with execute_code.",
  );
}

export function explain(error: unknown, path: string): unknown {
  const shown = quote(path);
  switch (errnoOf(error)) {
    case "ENOENT":
      return new Refusal(
        "not_found",
        `There is no ${shown} in the workdir.`,
        "session_files lists what is there.",
      );
    case "ENOTDIR":
      return new Refusal(
        "validation",
        `Part of ${shown} is not a folder.`,
        "Check the path with session_files.",
      );
    case "ENAMETOOLONG":
      return new Refusal("validation", `A name in ${shown} is too long.`, "Keep each name within 255 bytes.");
    case "ENXIO":
    case "EISDIR":
      return notAFile(path);
    case "ELOOP":
    case "EINVAL":
      return new Refusal("conflict", `${shown} changed while it was being opened.`, "Try again.");
    case "EACCES":
      return new Refusal(
        "permission_denied",
        `The permissions on ${shown} or its folder forbid that.`,
        "Change them with os.chmod in execute_code.",
      );
    default:
      return error;
  }
}

export function notAFile(path: string): Refusal {
  return new Refusal(
    "validation",
    `${quote(path)} is not a regular file.`,
    "Name a file. session_files lists a folder and gives each entry's type.",
  );
}
