/** One apply in the home: what it writes, and what it replaces. The name of its record is its stage. */
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Damaged, newerOrDamaged, parseChecked, withChecksum } from "../../core/damage.ts";
import { syncPath, syncPathNow } from "../../core/durable.ts";
import { isNewerFormat, Refusal, unless } from "../../core/errors.ts";
import { sha256 } from "../../core/ids.ts";
import { namesIn } from "../../core/paths.ts";
import { inSlices, quote } from "../../core/text.ts";
import { type ApplyPlan, KEPT_DAYS } from "../../device/changes.ts";
import type { RawName } from "../../infra/files/folder.ts";
import { PATCHES_FOLDER } from "../../infra/home/home.ts";
import type { Version } from "./versions.ts";

const FORMAT = 1;
const SYNCED_AT_ONCE = 64;
const APPLY_ID = /^apply_[0-9a-z]{16}$/;
/** In the order in which an apply passes through them. */
const STAGES = ["planned", "writing", "applied", "restoring", "restored"] as const;
export type Stage = (typeof STAGES)[number];

export interface StoredVersion {
  mode: Version["mode"];
  hash: string;
}

/** What the project has at a path, on one side of an apply. */
export interface End {
  version?: StoredVersion | undefined;
  permissions?: number | undefined;
  /** How many of the path's folders exist. */
  depth: number;
}

export interface Step {
  path: RawName;
  shown: ApplyPlan["changes"][number];
  before: End;
  after: End;
  /** The session's side of the change, and what the session began with. */
  session?: StoredVersion | undefined;
  base?: StoredVersion | undefined;
}

/** Another session that had some of an apply's changes too, and what it began with at those paths. */
export interface Sharer {
  sessionId: string;
  bases: Pick<Step, "path" | "base">[];
}

export interface ApplyRecord {
  sessionId: string;
  project: string;
  steps: Step[];
  sharers?: Sharer[];
}

export class StoredApply {
  readonly folder: string;

  constructor(
    home: string,
    readonly id: string,
  ) {
    if (!APPLY_ID.test(id)) throw this.missing();
    this.folder = join(home, PATCHES_FOLDER, id);
  }

  static all(home: string): StoredApply[] {
    const ids = namesIn(join(home, PATCHES_FOLDER)).filter((name) => APPLY_ID.test(name));
    return ids.map((id) => new StoredApply(home, id));
  }

  get stage(): Stage | undefined {
    return STAGES.find((stage) => existsSync(this.fileOf(stage)));
  }

  get isUnfinished(): boolean {
    return this.stage === "writing" || this.stage === "restoring";
  }

  create(): void {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
  }

  put(version: Version | undefined): StoredVersion | undefined {
    if (!version) return undefined;
    const hash = sha256(version.bytes);
    unless(["EEXIST"], () => writeFileSync(join(this.folder, hash), version.bytes, { flag: "wx" }));
    return { mode: version.mode, hash };
  }

  bytesOf({ hash }: StoredVersion): Buffer {
    const bytes = unless(["ENOENT"], () => readFileSync(join(this.folder, hash)));
    if (bytes && sha256(bytes) === hash) return bytes;
    throw this.damaged();
  }

  write(record: ApplyRecord): void {
    writeFileSync(this.fileOf("planned"), withChecksum({ format: FORMAT, ...record }));
  }

  read(): ApplyRecord {
    const { stage } = this;
    if (!stage) throw this.missing();
    const record = parseChecked<ApplyRecord & { format: number }>(readFileSync(this.fileOf(stage), "utf8"));
    if (isNewerFormat(record?.format, FORMAT)) throw newerOrDamaged(this.folder, record?.format, FORMAT);
    if (!record?.steps) throw this.damaged();
    return record;
  }

  /** The way back must be on the disk before the project changes. */
  async sync(): Promise<void> {
    for (const names of inSlices([...namesIn(this.folder), ".."], SYNCED_AT_ONCE))
      await Promise.all(names.map((name) => syncPath(join(this.folder, name))));
  }

  /** A rename needs no room, so this works on a full disk. */
  advance(from: Stage, to: Stage): void {
    renameSync(this.fileOf(from), this.fileOf(to));
    syncPathNow(this.folder);
  }

  remove(): void {
    rmSync(this.folder, { recursive: true, force: true });
  }

  missing(): Refusal {
    return new Refusal(
      "not_found",
      `There is no apply ${quote(this.id)}.`,
      `Use the id that \`sessionwell apply\` printed. It is kept for ${KEPT_DAYS} days.`,
    );
  }

  private damaged(): Damaged {
    return new Damaged(
      `The record of an apply, ${this.folder}, is damaged.`,
      "Check the project with `git status`, and then delete that folder.",
    );
  }

  private fileOf(stage: Stage): string {
    return join(this.folder, `${stage}.json`);
  }
}
