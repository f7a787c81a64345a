import { join } from "node:path";
import type { SessionRecord, SessionStatus, SessionUse } from "../../device/device.ts";
import type { SessionDisk } from "../../device/storage-device.ts";
import type { Routes } from "./routes.ts";
import type { SessionLocator } from "./session-locator.ts";

const NO_DISK: SessionDisk = { session_files: 0, checkpoints: 0, run_output: 0 };

/** Reads a session's state without waking it: from its owner, or else from its last backup. */
export class StatusReader {
  constructor(
    private readonly routes: Routes,
    private readonly locator: SessionLocator,
  ) {}

  async status(sessionId: string): Promise<SessionStatus | undefined> {
    const peeked = await this.routes.peek(sessionId, (host) => host.sessionStatus(sessionId));
    if (!peeked) return undefined;
    const { owner, record } = peeked.placement;
    const device = owner?.name ?? null;
    // Only PostgreSQL can say that a session is gone. A device may just be letting it go.
    if (peeked.state === "answered" && peeked.answer) return { ...peeked.answer, device };
    const alive = peeked.state === "silent";
    return { state: alive ? "busy" : "hibernated", alive, workdir: lastWorkdir(record), device };
  }

  /** Unlike `status`, this waits for a slow owner, since silence would pass for no loss. */
  async untoldLoss(sessionId: string): Promise<string | undefined> {
    const peeked = await this.routes.peek(sessionId, (host) => host.sessionStatus(sessionId));
    if (!peeked) return undefined;
    if (peeked.state === "answered" && peeked.answer) return peeked.answer.note;
    const status = await this.routes.ask(sessionId, async (host) => {
      // The listing claims a session that has moved since it was read.
      await host.listFiles(sessionId, "", undefined, 1);
      return host.sessionStatus(sessionId);
    });
    return status?.note;
  }

  async use(sessionId: string, isExact: boolean): Promise<SessionUse | "silent" | undefined> {
    const peeked = await this.routes.peek(sessionId, (host) => host.sessionUse(sessionId, isExact));
    if (!peeked) return undefined;
    if (peeked.state === "answered" && peeked.answer) return peeked.answer;
    if (peeked.state === "silent") return "silent";
    const { session_files, checkpoints, run_output } = await this.savedDisk(sessionId);
    return {
      isLive: false,
      memoryBytes: 0,
      diskBytes: session_files + checkpoints + run_output,
      cpuSeconds: 0,
    };
  }

  async disk(sessionId: string): Promise<SessionDisk> {
    const peeked = await this.routes.peek(sessionId, (host) => host.storage.sessionDisk(sessionId));
    return peeked?.state === "answered" ? peeked.answer : this.savedDisk(sessionId);
  }

  async lastWorkAt(sessionId: string): Promise<string | undefined> {
    const peeked = await this.routes.peek(sessionId, (host) => host.storage.lastWorkAt(sessionId));
    if (peeked?.state === "answered") return peeked.answer;
    // A session on a silent device may be at work now, and must not be taken for an unused one.
    if (peeked?.state === "silent") return new Date().toISOString();
    return (await this.locator.backupOf(sessionId))?.lastWorkAt;
  }

  private async savedDisk(sessionId: string): Promise<SessionDisk> {
    return (await this.locator.backupOf(sessionId))?.disk ?? NO_DISK;
  }
}

function lastWorkdir({ sessionId, workdirs, privateFolders: [home = ""] }: SessionRecord): string {
  return workdirs?.at(-1) ?? join(home, "sessions", sessionId, "work");
}
