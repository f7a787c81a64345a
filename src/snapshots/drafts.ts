/** Writes a snapshot's tree and describes it, wherever it is to be kept. */

import { Refusal } from "../core/errors.ts";
import { counted, formatBytes, MB, quote } from "../core/text.ts";
import type { SessionRecord, SessionSetup } from "../device/device.ts";
import type { Progress, Snapshot, SnapshotRequest, VariableNames } from "../device/snapshot-device.ts";
import { BlobStore } from "../infra/blobs/blob-store.ts";
import type { ValueMask } from "../infra/masking/value-mask.ts";
import { withMaskedFields } from "../infra/masking/value-mask.ts";
import { Capture, type CaptureOptions, type HeldHistory, type ProjectCopies } from "./capture.ts";
import { type Entry, totalsOf } from "./entries.ts";
import { VIEW } from "./layout.ts";
import type { SnapshotRecord } from "./records.ts";
import { entriesOfPoint, refuseDamagedPoint, type StoredFiles } from "./stored-files.ts";
import { TreeReader, type TreeWriter } from "./tree.ts";

export const MOST_SKIPPED_FILES = 1000;
const MOST_CHANGING_NAMED = 5;
// A workdir can be a little over its limit, and sparse files are far larger than the disk they use.
export const SIZE_PER_DISK_LIMIT = 4; // @limit savePerDiskLimit

export interface Drafted {
  draft: Omit<SnapshotRecord, "addedBytes">;
  entries: Entry[];
}

/** A session whose supervisor keeps its runs waiting, so that it can be saved. */
export interface HeldSession {
  session: SessionRecord;
  folder: { path: string; workdir: string; temp: string; view: string };
  copies: ProjectCopies | undefined;
  held: Held;
  /** Called once the files are read, since a busy session can be given a value meanwhile. */
  maskOf(sessionId: string): ValueMask;
}

export async function draftOfSession(
  tree: TreeWriter,
  { session, folder, copies, held, maskOf }: HeldSession,
  unchanged: CaptureOptions["unchanged"],
  request: SnapshotRequest,
  progress: Progress,
): Promise<Drafted & { stamps: string[] }> {
  const capture = new Capture(tree, {
    unchanged,
    copies,
    mappedInodes: new Set(held.mappedInodes),
    mostBytes: SIZE_PER_DISK_LIMIT * session.limits.disk_mb * MB,
    onBytes: byteCounter(progress, "Saved"),
    tooLarge,
  });
  if (held.files) await addStoredFiles(capture, held.files, held.checkpoints, session.hasView);
  else await capture.addSession({ ...folder, userHome: session.userHome }, held.checkpoints);
  if (held.history) await capture.addHistory(folder.path, held.history);
  const { entries, stamps } = capture;
  const { skipped } = held.files ?? capture;
  const pages = await tree.finish(entries);
  const mask = maskOf(session.sessionId);
  const draft = {
    ...request,
    sessionId: session.sessionId,
    sessionName: session.name,
    language: session.language,
    createdAt: new Date().toISOString(),
    ...totalsOf(entries),
    variables: held.variables,
    skipped_variables: held.skipped_variables,
    skipped_files: withMaskedFields(skipped.slice(0, MOST_SKIPPED_FILES), mask),
    fingerprints: mask.finder.isEmpty ? undefined : mask.finder.fingerprints,
    note:
      [held.note, describeChanging(capture.changing.map((path) => mask.text(path)))]
        .filter(Boolean)
        .join(" ") || undefined,
    setup: setupOf(session),
    pages,
  };
  return { draft, entries, stamps };
}

async function addStoredFiles(
  capture: Capture,
  files: StoredFiles,
  checkpoints: Held["checkpoints"],
  hasView: boolean | undefined,
): Promise<void> {
  const reader = new TreeReader(new BlobStore(files.blobs, Number.POSITIVE_INFINITY), "");
  await entriesOfPoint(reader, files.pages, hasView)
    .then((entries) => capture.addStored(entries, reader))
    .catch(refuseDamagedPoint);
  await capture.addCheckpoints(checkpoints);
}

export async function draftOfArchive(
  tree: TreeWriter,
  { path, setup, mostBytes }: { path: string; setup: SessionSetup; mostBytes: number },
  { snapshotId, owner }: SnapshotRequest,
  progress: Progress,
): Promise<Drafted> {
  const { readArchive } = await import("./archive-reader.ts");
  const onBytes = byteCounter(progress, "Imported");
  const { description, entries } = await readArchive(path, tree, { mostBytes, onBytes });
  const pages = await tree.finish(entries);
  const here = { snapshotId, owner, sessionId: null, createdAt: new Date().toISOString() };
  const hasView = entries.some((entry) => entry.path === VIEW) || undefined;
  const placed = { setup: { ...setup, hasView }, note: hasView ? describeNewProject(setup) : undefined };
  return { draft: { ...description, ...here, ...placed, ...totalsOf(entries), pages }, entries };
}

function describeNewProject({ project }: SessionSetup): string {
  const where = project
    ? `Here they lie over ${project}.`
    : "There was no project where it was imported, so a restore has only the files that the session wrote.";
  return `The snapshot holds a session's changes to a project, and not the project. ${where} For another project, import it again with --project.`;
}

export function describeChanging(paths: string[]): string | undefined {
  if (paths.length === 0) return undefined;
  const named = paths.slice(0, MOST_CHANGING_NAMED).map((path) => quote(path));
  return `A thread or process wrote to ${counted(paths.length, "file")} during the save, which may hold a mix of old and new: ${named.join(", ")}.`;
}

function setupOf({
  sessionId,
  name,
  language,
  throwAway,
  owner,
  format,
  createdAt,
  ...setup
}: SessionRecord): Snapshot["setup"] {
  return setup;
}

function tooLarge(limit: string): Refusal {
  return new Refusal(
    "resource_exhausted",
    `A snapshot of this session holds at most ${limit}.`,
    "Delete what is not needed from the workdir and the temp folder, and save again.",
  );
}

const PROGRESS_EVERY_MS = 500;

export function byteCounter(progress: Progress, verb: string, total?: number): (bytes: number) => void {
  let done = 0;
  let nextAt = performance.now() + PROGRESS_EVERY_MS;
  return (bytes) => {
    done += bytes;
    if (!progress || performance.now() < nextAt) return;
    nextAt = performance.now() + PROGRESS_EVERY_MS;
    progress(`${verb} ${formatBytes(done)}${total ? ` of ${formatBytes(total)}` : ""}`);
  };
}

export interface Held extends VariableNames {
  /** By language: the folder of its checkpoint. */
  checkpoints: Record<string, string>;
  /** Files that code has mapped, and can change without changing their times. */
  mappedInodes: number[];
  /** A supervisor of release 0.1.0 keeps none. */
  history?: HeldHistory;
  /** For an undo point: its files, in the place of the session's. */
  files?: StoredFiles;
  note?: string | undefined;
}
