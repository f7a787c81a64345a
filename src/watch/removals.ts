import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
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

  add(sessionId: string): void {
    mkdirSync(this.folder, { recursive: true });
    writeFileSync(this.pathOf(sessionId), "");
  }

  delete(sessionId: string): void {
    rmSync(this.pathOf(sessionId), { force: true });
  }

  private pathOf(sessionId: string): string {
    return join(this.folder, Buffer.from(sessionId).subarray(0, 180).toString("base64url"));
  }
}
