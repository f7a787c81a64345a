/** A private repository's folder. It holds the record of what was written into it, so that the two always travel together. */
import { closeSync, constants, futimesSync, mkdirSync, renameSync, unlinkSync, writeFileSync } from "node:fs";
import { attempt, unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { ENTRY_CHANGED, type Folder, OUR_PREFIX, type RawName, rawName } from "../../infra/files/folder.ts";
import { inFolder, type Refs, readIn, readRefs, refsDigest, textIn, walkRefs } from "./git-files.ts";
import { type HashName, type Index, indexBytes, parseIndex, stagedDigest } from "./git-index.ts";
import type { Setting, Source } from "./git-source.ts";

const RECORD_FILE = "sessionwell.json";
const RECORD_FORMAT = 1;
const SETTINGS_FILE = "project-config";
const IGNORE_FILE = "project-exclude";
/** Any other entry at the top is the session's, as are objects. The last three only say where git has been. */
const USUAL_ENTRIES = [
  ...[RECORD_FILE, SETTINGS_FILE, IGNORE_FILE, "HEAD", "config", "index", "packed-refs", "shallow"],
  ...["refs", "objects", "info", "FETCH_HEAD", "ORIG_HEAD", "logs"],
];

export interface GitRecord {
  format: number;
  hash: HashName;
  /** Absent while the folder is being written, and so after a crash. */
  written?: { refs: string; staged: string; source: string };
  /** The tracked files that we had git pass over. */
  skipped: RawName[];
  hasToldOfParting?: boolean;
}

/** Undefined for a repository that the session made itself, or that a later release wrote. */
export function readRecord(git: Folder): GitRecord | undefined {
  const record = attempt(() => JSON.parse(textIn(git, RECORD_FILE)));
  const isValid =
    record?.format === RECORD_FORMAT &&
    ["sha1", "sha256"].includes(record.hash) &&
    Array.isArray(record.skipped);
  return isValid ? record : undefined;
}

export function writeRecord(git: Folder, record: Omit<GitRecord, "format">): void {
  put(git, RECORD_FILE, JSON.stringify({ ...record, format: RECORD_FORMAT }));
}

export function ownRefs(git: Folder): { digest: string; folders: RawName[] } {
  const { refs, folders } = readRefs(git, textIn(git, "HEAD"));
  return { digest: refsDigest(refs), folders };
}

export function ownIndex(git: Folder, hash: HashName): { index: Index | undefined; mtimeMs: number } {
  const file = readIn(git, "index");
  return { index: parseIndex(file?.bytes, hash), mtimeMs: file?.mtimeMs ?? 0 };
}

/** Whether the refs and what is staged are as they were written. */
export function isAsWritten(git: Folder, { written }: GitRecord, index: Index | undefined): boolean {
  // A write that failed leaves nothing to compare with, and code may have committed since.
  if (!written) return !hasOwnObjects(git);
  return (
    written.refs === ownRefs(git).digest && index !== undefined && written.staged === stagedDigest(index)
  );
}

function hasOwnObjects(git: Folder): boolean {
  const names = unless(ENTRY_CHANGED, () => git.enter("objects"))?.use((folder) => folder.names()) ?? [];
  return names.some((name) => name !== "info");
}

/** Whether the `.git` at `path` holds nothing of the session's. A capture leaves it out, and the next sync makes it again. */
export function isUnchangedGit(workdir: string, path: RawName): boolean {
  const isUnchanged = (git: Folder) => {
    const record = readRecord(git);
    if (!record || hasOwnObjects(git)) return false;
    if (!record.written) return true;
    return (
      git.names().every((name) => USUAL_ENTRIES.includes(name)) &&
      git.enter("info").use((info) => info.names().length === 0) &&
      textIn(git, "config") === configText(record.hash) &&
      isAsWritten(git, record, ownIndex(git, record.hash).index)
    );
  };
  return attempt(() => inFolder(workdir, path, isUnchanged)) ?? false;
}

/** Whether the session has commits, branches, tags or a stash of its own. */
export function hasOwnRefs(workdir: string): boolean {
  const hasOwn = (git: Folder) => {
    const record = readRecord(git);
    if (!record) return git.stat("HEAD") !== undefined;
    return record.written ? record.written.refs !== ownRefs(git).digest : hasOwnObjects(git);
  };
  return attempt(() => inFolder(workdir, ".git", hasOwn)) ?? false;
}

/** What follows the project whatever the session has done. */
export function writeSurroundings(git: Folder, source: Source, links: RawName[]): void {
  if (!git.stat("config")) put(git, "config", configText(source.index.hash));
  for (const name of ["refs", "info"]) unless(["EEXIST"], () => mkdirSync(git.pathOf(name)));
  put(git, "objects/info/alternates", `${rawName(source.objects)}\n`);
  put(git, SETTINGS_FILE, rawName(source.settings.map(settingText).join("")));
  // A rule for a folder does not match a link, and `git add -A` would record the link.
  const ofLinks = links.map((path) => `/${path.replace(/[\\*?[ ]/g, "\\$&").replace(/[\r\n]/g, "?")}`);
  put(git, IGNORE_FILE, [source.ignoreRules, ...ofLinks, `${OUR_PREFIX}*`, "/.packages/", ""].join("\n"));
}

export function writeRefs(git: Folder, refs: Refs, shallow: string[]): void {
  walkRefs(git, (folder, name) => unlinkSync(folder.pathOf(name)));
  const isLoose = ([name, value]: [RawName, string]) => name === "HEAD" || value.startsWith("ref: ");
  const packed = [...refs].filter((ref) => !isLoose(ref)).map(([name, id]) => `${id} ${name}\n`);
  put(git, "packed-refs", packed.join(""));
  if (shallow.length > 0) put(git, "shallow", `${shallow.join("\n")}\n`);
  else unless(["ENOENT"], () => unlinkSync(git.pathOf("shallow")));
  for (const [name, value] of [...refs].filter(isLoose)) put(git, name, `${value}\n`);
}

export function writeIndex(git: Folder, index: Index, mtimeMs: number): void {
  put(git, "index", indexBytes(index), Math.max(1, Math.floor(mtimeMs / 1000)));
}

function configText(hash: HashName): string {
  const settings: Setting[] = [
    ["core.repositoryformatversion", hash === "sha1" ? "0" : "1"],
    ...(hash === "sha1" ? [] : [["extensions.objectformat", hash] satisfies Setting]),
    // A copy has the size and the modification time of its original, and nothing else that git compares.
    ["core.checkstat", "minimal"],
    ["core.trustctime", "false"],
    ["core.excludesfile", `.git/${IGNORE_FILE}`],
    ["gc.auto", "0"],
    ["maintenance.auto", "false"],
    ["include.path", SETTINGS_FILE],
  ];
  return settings.map(settingText).join("");
}

function settingText([key, value]: Setting): string {
  const quoted = (text: string) => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  const [section, ...middle] = key.split(".");
  const name = middle.pop();
  return `[${section}${middle.length > 0 ? ` ${quoted(middle.join("."))}` : ""}]\n\t${name} = ${quoted(value)}\n`;
}

/** Replaces a file in one step, unless it holds that already. */
function put(folder: Folder, path: RawName, content: RawName | Buffer, mtimeSeconds?: number): void {
  const [name = "", ...rest] = path.split("/");
  if (rest.length > 0) {
    unless(["EEXIST"], () => mkdirSync(folder.pathOf(name)));
    folder.enter(name).use((inner) => put(inner, rest.join("/"), content));
    return;
  }
  const bytes = typeof content === "string" ? Buffer.from(content, "latin1") : content;
  if (readIn(folder, name)?.bytes.equals(bytes)) return;
  const draft = `${OUR_PREFIX}${newToken()}.lock`;
  const fd = folder.openFile(draft, constants.O_WRONLY | constants.O_CREAT | constants.O_EXCL, 0o644);
  try {
    writeFileSync(fd, bytes);
    if (mtimeSeconds) futimesSync(fd, mtimeSeconds, mtimeSeconds);
    renameSync(folder.pathOf(draft), folder.pathOf(name));
  } catch (error) {
    attempt(() => unlinkSync(folder.pathOf(draft)));
    throw error;
  } finally {
    closeSync(fd);
  }
}
