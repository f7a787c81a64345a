import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { CaptureOptions } from "./capture.ts";
import type { Entry } from "./entries.ts";
import { SNAPSHOT_FORMAT } from "./layout.ts";
import type { Page } from "./tree.ts";

export interface Earlier extends Pick<CaptureOptions, "unchanged"> {
  entries: Entry[];
}

/** What the next save of a session need not read or store again. It is only a cache. */
export class LastSnapshot {
  private readonly path: string;

  constructor(folder: { path: string }, name = "last-snapshot.json") {
    this.path = join(folder.path, name);
  }

  get writtenAtMs(): number {
    return statSync(this.path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  }

  async read(
    entriesOf: (pages: Page[]) => Promise<Entry[]>,
  ): Promise<Earlier & { checksums: Map<string, string> }> {
    const unchanged: CaptureOptions["unchanged"] = new Map();
    try {
      const { format, pages, stamps, checksums } = JSON.parse(readFileSync(this.path, "utf8"));
      const entries = format === SNAPSHOT_FORMAT ? await entriesOf(pages) : [];
      for (const [index, entry] of entries.entries()) {
        if (entry.type === "file" && stamps[index])
          unchanged.set(entry.path, { stamp: stamps[index], entry });
      }
      return { entries, unchanged, checksums: new Map(checksums) };
    } catch {
      return { entries: [], unchanged, checksums: new Map() };
    }
  }

  write(pages: Page[], stamps: string[], checksums?: Map<string, string>): void {
    const last = { format: SNAPSHOT_FORMAT, pages, stamps, checksums: checksums && [...checksums] };
    try {
      writeFileSync(this.path, JSON.stringify(last), { mode: 0o600 });
    } catch {
      // Without this cache, the next save reads every file.
    }
  }
}
