/** Takes a session's files back to an undo point where they lie, so that what has not changed is not touched. */
import { chmodSync, mkdirSync, renameSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { syncPathNow } from "../../core/durable.ts";
import { unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { Folder, type RawName } from "../../infra/files/folder.ts";
import type { Entry } from "../../snapshots/entries.ts";
import { FILES } from "../../snapshots/layout.ts";
import { timesOf } from "../../snapshots/materialise.ts";

/** Paths are those of a snapshot's tree. */
export interface FilePatch {
  /** The folders that change, or lead to a change. Each comes before what it holds. */
  folders: Entry[];
  removed: RawName[];
  /** What is moved in from the staged tree. */
  placed: RawName[];
}

const parentOf = (path: RawName) => path.slice(0, Math.max(0, path.lastIndexOf("/")));

function essenceOf(entry: Entry | undefined): string {
  if (!entry) return "";
  const content = entry.type === "file" ? entry.chunks : entry.type === "folder" ? "" : entry.target;
  return JSON.stringify([entry.type, entry.mode, entry.mtimeMs, content]);
}

/** A point lacks the project's folders that held nothing of the session's. They stay, since they hold the project's files. */
export function withFolders(wanted: Entry[], now: Entry[], isProjects: (path: RawName) => boolean): Entry[] {
  const all = new Map(wanted.map((entry) => [entry.path, entry]));
  for (const entry of now) {
    const { type, path } = entry;
    const hasPlace = !all.has(path) && all.get(parentOf(path))?.type === "folder";
    if (hasPlace && type === "folder" && path.startsWith(`${FILES}/`) && isProjects(path))
      all.set(path, entry);
  }
  return [...all.values()];
}

/** `strays` are the sockets and FIFOs that have appeared since. `staged` is what to build for the patch. */
export function planPatch(
  now: Entry[],
  wanted: Entry[],
  strays: RawName[],
): { patch: FilePatch; staged: Entry[] } {
  const present = new Map(now.map((entry) => [entry.path, entry]));
  const target = new Map(wanted.map((entry) => [entry.path, entry]));
  const changed = new Set(
    wanted.filter((entry) => essenceOf(entry) !== essenceOf(present.get(entry.path))).map(({ path }) => path),
  );
  // The names of one file are restored together, or they would come back as two files.
  const links = wanted.flatMap((entry) => (entry.type === "hardlink" ? [entry] : []));
  for (const link of links) if (changed.has(link.path)) changed.add(link.target);
  for (const link of links) if (changed.has(link.target)) changed.add(link.path);
  const isFolder = (path: RawName) => target.get(path)?.type === "folder";
  const removed = [...present.keys(), ...strays].filter(
    (path) => !target.has(path) && isFolder(parentOf(path)),
  );
  const touched = new Set([FILES]);
  for (const path of [...changed, ...removed])
    for (let at = path; at && !touched.has(at); at = parentOf(at)) touched.add(at);
  const entries = wanted.filter(({ path }) => touched.has(path));
  return {
    patch: {
      folders: entries.filter(({ type, path }) => type === "folder" && path.includes("/")),
      removed,
      placed: entries.filter(({ type }) => type !== "folder").map(({ path }) => path),
    },
    staged: entries.map((entry) => (entry.type === "folder" ? { ...entry, mode: 0o700 } : entry)),
  };
}

/**
 * `tops` gives where each top folder of the tree lies. What goes is moved into `staged`, to be removed with it.
 * No sandbox may be running. It is safe to repeat after a crash at any step.
 */
export function applyPatch(
  { folders, removed, placed }: FilePatch,
  staged: string,
  tops: Record<string, string>,
): void {
  const inParent = (path: RawName, work: (parent: Folder, name: RawName) => void) => {
    const [top = "", ...names] = path.split("/");
    const name = names.pop() as RawName;
    Folder.openBelow(tops[top] as string, names).use((parent) => work(parent, name));
  };
  const discard = (parent: Folder, name: RawName) => {
    // Moving a folder takes the right to write to it.
    if (parent.stat(name)?.isDirectory()) chmodSync(parent.pathOf(name), 0o700);
    unless(["ENOENT"], () => renameSync(parent.pathOf(name), join(staged, newToken())));
  };
  for (const top of Object.values(tops)) {
    unless(["EEXIST"], () => mkdirSync(top));
    chmodSync(top, 0o700);
  }
  for (const { path } of folders) {
    inParent(path, (parent, name) => {
      if (parent.stat(name)?.isDirectory()) return chmodSync(parent.pathOf(name), 0o700);
      discard(parent, name);
      mkdirSync(parent.pathOf(name), 0o700);
    });
  }
  for (const path of removed) inParent(path, discard);
  Folder.open(staged).use((source) => {
    for (const path of placed.filter((one) => source.stat(one))) {
      inParent(path, (parent, name) => {
        discard(parent, name);
        renameSync(source.pathOf(path), parent.pathOf(name));
      });
    }
  });
  for (const entry of folders.toReversed()) {
    inParent(entry.path, (parent, name) => {
      utimesSync(parent.pathOf(name), ...timesOf(entry));
      syncPathNow(parent.pathOf(name));
      chmodSync(parent.pathOf(name), entry.mode);
    });
  }
  for (const top of Object.values(tops)) syncPathNow(top);
}
