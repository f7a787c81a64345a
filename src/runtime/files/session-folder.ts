import { existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { Damaged, newerOrDamaged, parseChecked, withChecksum } from "../../core/damage.ts";
import { syncPath, writeDurably } from "../../core/durable.ts";
import { attempt, isNewerFormat, unless } from "../../core/errors.ts";
import { childOf, isWithin } from "../../core/paths.ts";
import type { SessionRecord } from "../../device/device.ts";
import { PIECES_FOLDER } from "../../snapshots/pieces.ts";

/** The version of everything in a session's folder: the record, the journal, the output and the checkpoints. */
export const SESSION_FORMAT = 2;
/** Holds the pid and start time of the supervisor, to end one that no longer answers. */
export const PID_FILE = "supervisor.pid";
export const JOURNAL_FILE = "journal.jsonl";
/** The journal as it was when the folder was last pinned for a copy. */
export const PINNED_JOURNAL_FILE = "journal.pinned";

/** The folders that hold the session's own files. The rest is our bookkeeping. */
export const FILE_FOLDERS = ["work", "tmp", "staging"];
/** The folders that hold its checkpoints. */
export const CHECKPOINT_FOLDERS = ["checkpoints", PIECES_FOLDER];

/** A release that knows no views must refuse a session with one, and can go on using the others. */
export function formatOf({ hasView }: Pick<SessionRecord, "hasView">): number {
  return hasView ? SESSION_FORMAT : 1;
}

/** Makes no parent, since that would bring back the folder of a session that has just been stopped. */
export function makeInSession(path: string): void {
  unless(["EEXIST"], () => mkdirSync(path));
}

/** Like `mkdir -p`, but never makes `base`, so that a stopped session's folder does not come back. */
export function makeBelow(base: string, path: string): void {
  if (path === base || !isWithin(path, base)) return;
  makeBelow(base, dirname(path));
  makeInSession(path);
}

/** Where a session's things lie. Of these, code can change only the workdir and the temp folder. */
export class SessionFolder {
  readonly home: string;
  readonly workdir: string;
  readonly temp: string;
  /** The pieces of the checkpoints, which workers read. */
  readonly pieces: string;
  /** The session's departures from the project, with their bases. It goes wherever the workdir's files go. */
  readonly view: string;
  /** What the view has put into the workdir. It holds only on this machine. */
  readonly ledger: string;
  readonly recordFile: string;
  readonly hostsFile: string;
  /** Copies of git's configurations, without their logins. */
  readonly gitConfigs: string;
  readonly sandboxRules: string;
  /** A link above the workdir, where Node looks for a package that the workdir lacks. */
  readonly projectPackages: string;

  constructor(readonly path: string) {
    // A server makes one of these for every call.
    const plain = dirname(join(path, "work"));
    this.home = join(path, "../..");
    this.workdir = childOf(plain, "work");
    this.temp = childOf(plain, "tmp");
    this.pieces = childOf(plain, PIECES_FOLDER);
    this.view = childOf(plain, "view");
    this.ledger = childOf(plain, "view.ledger");
    this.recordFile = childOf(plain, "session.json");
    this.hostsFile = childOf(plain, "hosts");
    this.gitConfigs = childOf(plain, "git-configs");
    this.sandboxRules = childOf(plain, "sandbox-rules");
    this.projectPackages = childOf(plain, "node_modules");
  }

  /** Only a supervisor makes a journal, so a folder with one is a session even when it has lost its record. */
  get exists(): boolean {
    return existsSync(this.recordFile) || existsSync(join(this.path, JOURNAL_FILE));
  }

  requireWorkdir(): void {
    if (existsSync(this.workdir)) return;
    throw new Damaged(
      `The session is damaged: its workdir ${this.workdir} is missing.`,
      "Roll it back to a snapshot, or make that folder again to go on with the variables alone.",
    );
  }

  sibling(sessionId: string): SessionFolder {
    return new SessionFolder(join(dirname(this.path), sessionId));
  }

  /** The record comes last: a folder without one is not a session yet. */
  async write(record: SessionRecord): Promise<void> {
    mkdirSync(this.workdir, { recursive: true, mode: 0o700 });
    const packages = record.project && !record.hasView && join(record.project, "node_modules");
    if (packages) unless(["EEXIST"], () => symlinkSync(packages, this.projectPackages));
    await Promise.all([this.replaceRecord(record), syncPath(dirname(this.path))]);
  }

  /** Fails once the session has been stopped. */
  replaceRecord(record: SessionRecord): Promise<void> {
    return writeDurably(this.recordFile, withChecksum(record, 2));
  }

  readRecord(): SessionRecord | undefined {
    const existed = this.exists;
    const text = unless(["ENOENT", "ENOTDIR", "EIO"], () => readFileSync(this.recordFile, "utf8"));
    // The folder is looked at on both sides, since another process may be moving it in or away.
    if (text === undefined && !(existed && this.exists)) return undefined;
    const format = attempt(() => JSON.parse(text ?? "").format);
    if (isNewerFormat(format, SESSION_FORMAT)) throw newerOrDamaged("The session", format, SESSION_FORMAT);
    const record = parseChecked<SessionRecord>(text ?? "");
    if (record?.sessionId && record.limits && record.grants && record.interpreter) return record;
    throw new Damaged(
      `The session's record, session.json, is damaged${text === undefined ? ": it is missing" : ""}. No code can run in the session.`,
      "Its files can still be listed and read, and its snapshots restored without replace. Take what you need, then stop it with keep_snapshots.",
    );
  }
}
