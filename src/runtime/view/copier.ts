/** Shares the filling of a large view with a second thread, which copies small files into folders that we have just made. */
import type { Worker } from "node:worker_threads";
import { deferred } from "../../core/timing.ts";
import type { RawName } from "../../infra/files/folder.ts";
import type { Entry } from "./ledger.ts";
import { below } from "./path-map.ts";

const BATCH_FILES = 50;
// Enough to keep the thread busy between two turns of our event loop, and few enough to wait for at the end.
const MOST_WAITING_FILES = 300;

export interface Roots {
  project: string;
  workdir: string;
  mostBytes: number;
}

export interface Batch {
  folder: RawName;
  names: RawName[];
}

/** By the batch's names. Undefined for a file that was not copied. */
export type Copied = (Entry | undefined)[];

export class Copier {
  private readonly thread: Worker;
  private readonly sent: Batch[] = [];
  private readonly left: RawName[] = [];
  private readonly ended = deferred();
  private unsent: Batch | undefined;
  private waitingFiles = 0;
  private isTaking = true;

  constructor(script: string, roots: Roots, onCopied: (path: RawName, entry: Entry) => void) {
    this.thread = new (process.getBuiltinModule("node:worker_threads").Worker)(script, { workerData: roots });
    this.thread.on("message", (copied: Copied) => {
      const { folder = "", names = [] } = this.sent.shift() ?? {};
      this.waitingFiles -= names.length;
      for (const [index, name] of names.entries()) {
        const entry = copied[index];
        if (entry) onCopied(below(folder, name), entry);
        else this.left.push(below(folder, name));
      }
      if (!this.isTaking && this.sent.length === 0) this.ended.resolve();
    });
    // What a failed thread has not copied is left to the caller.
    this.thread.on("error", () => {});
    this.thread.on("exit", () => {
      this.isTaking = false;
      this.ended.resolve();
    });
  }

  /** Gives false while the thread has enough to do. */
  take(folder: RawName, name: RawName): boolean {
    if (this.unsent?.folder !== folder || this.unsent.names.length >= BATCH_FILES) {
      this.send();
      if (!this.isTaking || this.waitingFiles >= MOST_WAITING_FILES) return false;
    }
    this.unsent ??= { folder, names: [] };
    this.unsent.names.push(name);
    this.waitingFiles++;
    return true;
  }

  /** Ends the thread. Returns the paths that it took and did not copy, at which part of a file may lie. */
  async finish(): Promise<RawName[]> {
    this.send();
    this.isTaking = false;
    if (this.sent.length > 0) await this.ended.promise;
    void this.thread.terminate();
    return [
      ...this.left,
      ...this.sent.flatMap(({ folder, names }) => names.map((name) => below(folder, name))),
    ];
  }

  private send(): void {
    if (!this.unsent) return;
    this.sent.push(this.unsent);
    this.thread.postMessage(this.unsent);
    this.unsent = undefined;
  }
}
