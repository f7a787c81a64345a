/** What each entry of a project is, to the sandbox and to the view. */
import type { Dirent, Stats } from "node:fs";
import { hasSecretName, isSecretFile, SECRET_FOLDER } from "../../infra/secrets/secret-files.ts";

export type EntryKind =
  | "file"
  | "link"
  | "folder"
  /** node_modules, a virtual environment, or its site-packages. */
  | "dependencies"
  /** A folder among dependencies. It is not listed. */
  | "package"
  | "cache"
  | "git"
  | "secret"
  | "secret_folder"
  /** Also a named pipe or a device: a read-only mount closes none of them. */
  | "socket"
  /** The home, or another folder that no code may see. */
  | "closed"
  | "unsearched";

/** What a listed folder holds, which decides what its subfolders are. */
export type Holds = "files" | "packages" | "git";

const PACKAGE_FOLDERS = new Set(["node_modules", "site-packages"]);
const CACHES = new Set(
  `__pycache__ .next .nuxt .svelte-kit .vite .vite-temp .turbo .parcel-cache .pytest_cache .mypy_cache
  .ruff_cache`.split(/\s+/),
);

/** The files that say what their folder is. */
export const MARKERS = new Map<string, EntryKind>([
  ["pyvenv.cfg", "dependencies"],
  ["conda-meta", "dependencies"],
  ["CACHEDIR.TAG", "cache"],
]);

/** Where case is ignored, git takes `.GIT` for its own. */
export function isGitName(name: string): boolean {
  return name.toLowerCase() === ".git";
}

export function kindOfFile(entry: Dirent | Stats, path: string, name: string, holds: Holds): EntryKind {
  if (entry.isSymbolicLink()) return "link";
  if (!entry.isFile()) return "socket";
  return (holds === "files" ? isSecretFile(path, name) : hasSecretName(path)) ? "secret" : "file";
}

/** The kind that a folder has by its name, and what it holds. Without `holds` it is not listed. */
export function kindOfFolder(name: string, parent: Holds): { kind: EntryKind; holds?: Holds } {
  if (SECRET_FOLDER.test(name)) return { kind: "secret_folder" };
  if (parent === "git") return { kind: "git" };
  if (isGitName(name)) return { kind: "git", holds: "git" };
  if (name === "__pycache__") return { kind: "cache" };
  if (CACHES.has(name) || (parent === "packages" && name === ".cache"))
    return { kind: "cache", holds: "files" };
  if (PACKAGE_FOLDERS.has(name)) return { kind: "dependencies", holds: "packages" };
  if (parent === "files") return { kind: "folder", holds: "files" };
  return name.startsWith("@") || name === ".bin"
    ? { kind: "folder", holds: "packages" }
    : { kind: "package" };
}

/** Tools put a CACHEDIR.TAG in virtual environments too. */
export function markedKind(entries: ReadonlyMap<string, EntryKind>): EntryKind {
  for (const [name, kind] of MARKERS) if (entries.has(name)) return kind;
  return "folder";
}
