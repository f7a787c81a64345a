import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { syncPathNow } from "../../core/durable.ts";
import { withReserve } from "../../infra/home/reserve.ts";
import { namesStillIn } from "./transcripts/files.ts";

/** An empty file for each removed session, so that it stays off the list even if the database is lost. */
export class Removals {
  private readonly folder: string;

  constructor(home: string) {
    this.folder = join(home, "removed-v1");
  }

  ids(): string[] {
    return namesStillIn(this.folder).map((name) => Buffer.from(name, "base64url").toString());
  }

  has(sessionId: string): boolean {
    return existsSync(this.pathOf(sessionId));
  }

  add(sessionIds: string[]): void {
    if (sessionIds.length === 0) return;
    const home = dirname(this.folder);
    withReserve(home, () => {
      mkdirSync(this.folder, { recursive: true });
      for (const sessionId of sessionIds) writeFileSync(this.pathOf(sessionId), "");
    });
    for (const folder of [this.folder, home]) syncPathNow(folder);
  }

  delete(sessionId: string): void {
    if (!this.has(sessionId)) return;
    rmSync(this.pathOf(sessionId), { force: true });
    syncPathNow(this.folder);
  }

  private pathOf(sessionId: string): string {
    return join(this.folder, Buffer.from(sessionId).subarray(0, 180).toString("base64url"));
  }
}
