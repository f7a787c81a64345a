import { once } from "node:events";
import { mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { errnoOf } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { connectTo, withShortPath } from "../files/sockets.ts";

const LONGEST_STEP_BACK_MS = 100;

type Kind = "shared" | "exclusive";

/**
 * A readers-writer lock between processes. A holder is a listening socket, so the kernel ends a dead
 * one's hold and wakes whoever waits. Each side shows its socket before it looks for the other's.
 * Exclusive holders do not exclude one another.
 */
export class FolderLock {
  constructor(private readonly folder: string) {}

  async shared<T>(work: () => Promise<T>): Promise<T> {
    for (;;) {
      const release = await this.show("shared");
      const rivals = await this.holders("exclusive");
      if (rivals.length === 0) return work().finally(release);
      release();
      await allClosed(rivals);
    }
  }

  /** Gives undefined when there are shared holders and `mayWait` is false. */
  async exclusive<T>(mayWait: boolean, work: () => Promise<T>): Promise<T | undefined> {
    const release = await this.show("exclusive");
    try {
      const rivals = await this.holders("shared");
      if (!mayWait) for (const rival of rivals) rival.destroy();
      await allClosed(rivals);
      return mayWait || rivals.length === 0 ? await work() : undefined;
    } finally {
      release();
    }
  }

  /** Excludes every other caller of `alone`. Two that meet both step back, for different times. */
  async alone<T>(work: () => Promise<T>): Promise<T> {
    for (;;) {
      const release = await this.show("exclusive");
      const holders = await this.holders("exclusive");
      for (const holder of holders) holder.destroy();
      if (holders.length <= 1) return work().finally(release);
      release();
      await setTimeout(Math.random() * LONGEST_STEP_BACK_MS);
    }
  }

  /** Removes every socket that a dead process left, drafts too. */
  async tidy(): Promise<void> {
    for (const alive of await this.holders()) alive.destroy();
  }

  /** Takes a hold, and resolves with the function that releases it. */
  private async show(kind: Kind): Promise<() => void> {
    mkdirSync(this.folder, { recursive: true });
    const waiting: Socket[] = [];
    const server = createServer((socket) => waiting.push(socket.on("error", () => {})));
    const draft = `draft.${newToken()}`;
    const path = join(this.folder, `${kind}.${newToken()}`);
    // The socket starts under a draft name, since one that is bound and not yet listening would pass for a dead
    // one.
    await once(
      withShortPath(this.folder, draft, (short) => server.listen(short)),
      "listening",
    );
    const release = () => {
      rmSync(path, { force: true });
      server.close();
      for (const socket of waiting) socket.destroy();
    };
    try {
      renameSync(join(this.folder, draft), path);
    } catch (error) {
      release();
      // `tidy` took the draft for a dead one.
      if (errnoOf(error) === "ENOENT") return this.show(kind);
      throw error;
    }
    return release;
  }

  private async holders(kind?: Kind): Promise<Socket[]> {
    const alive: Socket[] = [];
    for (const name of readdirSync(this.folder).filter((entry) => !kind || entry.startsWith(kind))) {
      const socket = await connectTo(this.folder, name);
      if (socket) alive.push(socket.on("error", () => {}).resume());
      else rmSync(join(this.folder, name), { force: true });
    }
    return alive;
  }
}

function allClosed(sockets: Socket[]): Promise<unknown> {
  return Promise.all(
    sockets.map((socket) => socket.destroyed || new Promise((resolve) => socket.once("close", resolve))),
  );
}
