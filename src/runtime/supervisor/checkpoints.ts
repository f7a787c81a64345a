import {
  createReadStream,
  linkSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  renameSync,
  statSync,
} from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { parseChecked, withChecksum } from "../../core/damage.ts";
import { syncPath, writeDurably } from "../../core/durable.ts";
import { attempt, errnoOf, unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { namesIn } from "../../core/paths.ts";
import { MB } from "../../core/text.ts";
import type { SessionDetails, Skipped } from "../../device/device.ts";
import { Folder, OUR_PREFIX } from "../../infra/files/folder.ts";
import { removeTree } from "../../infra/files/trees.ts";
import type { Held } from "../../snapshots/drafts.ts";
import { makeInSession, type SessionFolder } from "../files/session-folder.ts";
import type { Journal } from "./journal.ts";
import { type Fields, readSaved, type Saved } from "./worker-replies.ts";

const DATA = "data";
const SUMMARY = "summary.json";
const LARGEST_SUMMARY = 32 * MB;

interface Checksum {
  bytes: number;
  crc32: number;
}

/** A folder in the sandbox's temp folder, through which one file of variables passes in or out. */
export interface Transfer {
  folder: Folder;
  /** The file's path, relative to the temp folder. */
  file: string;
}

/** Saved variables on disk. They are opaque here: only a worker ever loads them. */
export class Checkpoints {
  private readonly root: string;
  private kept: Promise<unknown> | undefined;

  constructor(
    private readonly session: SessionFolder,
    private readonly journal: Journal,
    private readonly openTransfers: Set<string>,
  ) {
    this.root = join(session.path, "checkpoints");
  }

  pathOf(name: string): string {
    return join(this.root, name);
  }

  /** Undefined when the worker has no checkpoint, or its summary is damaged. */
  summaryOf(workerName: string): Saved | undefined {
    const name = this.journal.workers.get(workerName)?.checkpoint;
    const summary = name && this.readSummary(name);
    return summary ? readSaved(summary) : undefined;
  }

  /** Reads all of the worker's checkpoint, and gives a sentence if it is not as it was stored. */
  async damageOf(workerName: string): Promise<string | undefined> {
    const name = this.journal.workers.get(workerName)?.checkpoint;
    const fault = name && (await this.faultIn(name));
    // A checkpoint that was replaced meanwhile may have been removed under the reading, and is not damaged.
    const isInUse = this.journal.workers.get(workerName)?.checkpoint === name;
    return fault && isInUse ? `The ${workerName} checkpoint is damaged: ${fault}.` : undefined;
  }

  /** Finds a worker's newest checkpoint on the disk, for when the journal is damaged and cannot name it. */
  newestOf(workerName: string): { checkpoint: string; sinceRun: number } | undefined {
    const timeOf = (name: string) => statSync(this.pathOf(name)).mtimeMs;
    const [checkpoint] = namesIn(this.root)
      .filter((name) => name.split("-")[1] === workerName && this.readSummary(name))
      .sort((a, b) => timeOf(b) - timeOf(a));
    return checkpoint ? { checkpoint, sinceRun: Number(checkpoint.split("-")[2] ?? 0) } : undefined;
  }

  bytesOf(name: string): number {
    return statSync(join(this.pathOf(name), DATA), { throwIfNoEntry: false })?.size ?? 0;
  }

  latest(): SessionDetails["checkpoint"] {
    const saved = this.inUse().map(([workerName, name]) => ({
      at: this.summaryOf(workerName)?.savedAt ?? "",
      bytes: this.bytesOf(name),
    }));
    const at = saved
      .map((one) => one.at)
      .sort()
      .at(-1);
    return at ? { at, bytes: saved.reduce((sum, { bytes }) => sum + bytes, 0) } : null;
  }

  contents(
    isWanted = (_workerName: string) => true,
  ): Pick<Held, "checkpoints" | "variables" | "skipped_variables"> {
    const wanted = this.inUse().filter(([workerName]) => isWanted(workerName));
    const summaries = wanted.flatMap(([workerName]) => this.summaryOf(workerName) ?? []);
    return {
      checkpoints: Object.fromEntries(wanted.map(([workerName, name]) => [workerName, this.pathOf(name)])),
      variables: summaries.flatMap(({ variables }) => variables),
      skipped_variables: summaries.flatMap(({ skipped_variables }) => skipped_variables),
    };
  }

  /** Like `contents`, but a damaged checkpoint is left out, its variables are skipped, and `note` says so. */
  async checkedContents(): Promise<Omit<Held, "mappedInodes">> {
    const damages = new Map<string, string>();
    for (const [workerName] of this.inUse()) {
      const damage = await this.damageOf(workerName);
      if (damage) damages.set(workerName, damage);
    }
    const intact = this.contents((workerName) => !damages.has(workerName));
    const lost = [...damages].flatMap(([workerName, damage]) => lostWith(this.summaryOf(workerName), damage));
    const note = [...damages.values()].join(" ") || undefined;
    return { ...intact, skipped_variables: [...intact.skipped_variables, ...lost], note };
  }

  async withTransfer<T>(work: (transfer: Transfer) => Promise<T>): Promise<T> {
    const name = OUR_PREFIX + newToken();
    const path = join(this.session.temp, name);
    this.openTransfers.add(name);
    try {
      mkdirSync(path);
      return await Folder.open(path).useAsync((folder) => work({ folder, file: `${name}/${DATA}` }));
    } finally {
      // Nobody should wait for a large half-written file to go.
      void removeTree(path)
        .catch(console.error)
        .finally(() => this.openTransfers.delete(name));
    }
  }

  /** Puts a checkpoint where a worker can load it. A hard link costs no copy. */
  lend(name: string, { folder }: Transfer): void {
    linkSync(join(this.pathOf(name), DATA), folder.pathOf(DATA));
  }

  /** Moves what a worker wrote out of its reach and onto the disk. Returns the checkpoint's name. */
  async store({ folder }: Transfer, summary: Saved, workerName: string, sinceRun: number): Promise<string> {
    const name = [newToken(), workerName, sinceRun].join("-");
    const data = join(this.pathOf(name), DATA);
    try {
      makeInSession(this.root);
      mkdirSync(this.pathOf(name));
      renameSync(folder.pathOf(DATA), data);
      if (!lstatSync(data).isFile()) throw new Error("Something replaced the saved variables.");
      const [checksum] = await Promise.all([checksumOf(data), syncPath(data)]);
      await writeDurably(join(this.pathOf(name), SUMMARY), withChecksum({ ...summary, checksum }));
      await syncPath(this.root);
      return name;
    } catch (error) {
      this.remove(name);
      throw error;
    }
  }

  /** Moves a restored folder in as the checkpoint `name`. Gives false when neither exists. */
  adopt(path: string, name: string): boolean {
    makeInSession(this.root);
    unless(["ENOENT"], () => renameSync(path, this.pathOf(name)));
    return lstatSync(this.pathOf(name), { throwIfNoEntry: false })?.isDirectory() ?? false;
  }

  /** Makes what `adopt` moved in durable. */
  async sync(): Promise<void> {
    if (this.inUse().length > 0) await syncPath(this.root);
  }

  remove(name: string | undefined): void {
    if (!name) return;
    const remove = () => removeTree(this.pathOf(name));
    (this.kept?.then(remove) ?? remove()).catch(console.error);
  }

  /** Puts off every removal until `ended`, while another process reads the folder. */
  keepUntil(ended: Promise<unknown> | undefined): void {
    const kept: Promise<unknown> = Promise.all([this.kept, ended]).then(() => {
      if (this.kept === kept) this.kept = undefined;
    });
    this.kept = kept;
  }

  /** Call it only while no save is under way, since a new checkpoint is not yet in the journal. */
  removeUnused(): void {
    const used = this.inUse().map(([, name]) => name);
    for (const name of namesIn(this.root)) if (!used.includes(name)) this.remove(name);
  }

  private readSummary(name: string): Fields | undefined {
    const path = join(this.pathOf(name), SUMMARY);
    return attempt(() =>
      statSync(path).size > LARGEST_SUMMARY ? undefined : parseChecked<Fields>(readFileSync(path, "utf8")),
    );
  }

  private async faultIn(name: string): Promise<string | undefined> {
    const summary = this.readSummary(name);
    if (!summary) return "its summary is missing or altered";
    const found = await checksumOf(join(this.pathOf(name), DATA)).catch((error: unknown) => {
      if (!["ENOENT", "EIO"].includes(errnoOf(error) ?? "")) throw error;
    });
    if (!found) return "its data is missing or unreadable";
    // Release 0.1.0 stored no checksum.
    const stored = (summary.checksum as Checksum | undefined) ?? found;
    if (found.bytes < stored.bytes) return "its data is cut short";
    return found.crc32 === stored.crc32 ? undefined : "its data does not match its checksum";
  }

  private inUse(): [workerName: string, name: string][] {
    return [...this.journal.workers].flatMap(([workerName, { checkpoint }]) =>
      checkpoint ? [[workerName, checkpoint]] : [],
    );
  }
}

/** All that a checkpoint held or had skipped, once it cannot be loaded. "*" stands for names that are not known. */
export function lostWith(saved: Saved | undefined, reason: string): Skipped[] {
  return [
    ...(saved?.skipped_variables ?? []),
    ...(saved?.variables ?? ["*"]).map((name) => ({ name, reason })),
  ];
}

async function checksumOf(path: string): Promise<Checksum> {
  const checksum = { bytes: 0, crc32: 0 };
  for await (const part of createReadStream(path, { highWaterMark: MB })) {
    checksum.bytes += part.length;
    checksum.crc32 = crc32(part, checksum.crc32);
  }
  return checksum;
}
