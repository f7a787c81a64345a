import { linkSync, lstatSync, mkdirSync, readFileSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";
import { syncPath, writeDurably } from "../../../core/durable.ts";
import { unless } from "../../../core/errors.ts";
import { newToken } from "../../../core/ids.ts";
import { namesIn } from "../../../core/names-in.ts";
import { MB } from "../../../core/text.ts";
import type { SessionDetails } from "../../device.ts";
import { Folder, OUR_PREFIX } from "../files/folder.ts";
import { removeTree } from "../files/trees.ts";
import type { Held } from "../protocol.ts";
import { makeInSession, type SessionFolder } from "../session-folder.ts";
import type { Journal } from "./journal.ts";
import { readSaved, type Saved } from "./worker-replies.ts";

const DATA = "data";
const SUMMARY = "summary.json";
const LARGEST_SUMMARY = 32 * MB;

/** A folder in the sandbox's temp folder, through which one file of variables passes in or out. */
export interface Transfer {
  folder: Folder;
  /** The file, from the temp folder. */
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
    if (!name) return undefined;
    try {
      const path = join(this.pathOf(name), SUMMARY);
      return statSync(path).size > LARGEST_SUMMARY
        ? undefined
        : readSaved(JSON.parse(readFileSync(path, "utf8")));
    } catch {
      return undefined;
    }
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

  contents(): Pick<Held, "checkpoints" | "variables" | "skipped_variables"> {
    const summaries = this.inUse().flatMap(([workerName]) => this.summaryOf(workerName) ?? []);
    return {
      checkpoints: Object.fromEntries(
        this.inUse().map(([workerName, name]) => [workerName, this.pathOf(name)]),
      ),
      variables: summaries.flatMap(({ variables }) => variables),
      skipped_variables: summaries.flatMap(({ skipped_variables }) => skipped_variables),
    };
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

  /** A link costs no copy. */
  lend(name: string, { folder }: Transfer): void {
    linkSync(join(this.pathOf(name), DATA), folder.pathOf(DATA));
  }

  /** Moves what a worker wrote out of its reach and onto the disk. Returns the checkpoint's name. */
  async store({ folder }: Transfer, summary: Saved): Promise<string> {
    const name = newToken();
    const data = join(this.pathOf(name), DATA);
    try {
      makeInSession(this.root);
      mkdirSync(this.pathOf(name));
      renameSync(folder.pathOf(DATA), data);
      if (!lstatSync(data).isFile()) throw new Error("Something replaced the saved variables.");
      await syncPath(data);
      await writeDurably(join(this.pathOf(name), SUMMARY), JSON.stringify(summary));
      await syncPath(this.root);
      return name;
    } catch (error) {
      this.remove(name);
      throw error;
    }
  }

  /** Takes in a restored folder under a name. False when there is neither. */
  adopt(path: string, name: string): boolean {
    makeInSession(this.root);
    unless(["ENOENT"], () => renameSync(path, this.pathOf(name)));
    return lstatSync(this.pathOf(name), { throwIfNoEntry: false })?.isDirectory() ?? false;
  }

  remove(name: string | undefined): void {
    if (!name) return;
    const remove = () => removeTree(this.pathOf(name));
    (this.kept?.then(remove) ?? remove()).catch(console.error);
  }

  /** Puts off every removal, for the sake of someone who is reading the folder. */
  keepUntil(ended: Promise<unknown> | undefined): void {
    const kept: Promise<unknown> = Promise.all([this.kept, ended]).then(() => {
      if (this.kept === kept) this.kept = undefined;
    });
    this.kept = kept;
  }

  /** Only while no save is under way. */
  removeUnused(): void {
    const used = this.inUse().map(([, name]) => name);
    for (const name of namesIn(this.root)) if (!used.includes(name)) this.remove(name);
  }

  private inUse(): [workerName: string, name: string][] {
    return [...this.journal.workers].flatMap(([workerName, { checkpoint }]) =>
      checkpoint ? [[workerName, checkpoint]] : [],
    );
  }
}
