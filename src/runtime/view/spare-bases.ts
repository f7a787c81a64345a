/** Holds the old content of files that the person saves between two syncs, in case code changes them before the next. */
import { readFileSync } from "node:fs";
import { MB } from "../../core/text.ts";
import type { RawName } from "../../infra/files/folder.ts";
import { hashOfBytes, openFolder, withFile } from "./contents.ts";
import { nameOf, parentOf } from "./path-map.ts";
import type { StoredView } from "./stored-view.ts";

const MOST_BYTES = 8 * MB; // @limit viewSpareBytes

export class SpareBases {
  private readonly held = new Map<RawName, { content: string; bytes: Buffer }>();
  private room = MOST_BYTES;

  constructor(private readonly stored: StoredView) {}

  /** The workdir's copy is now the only one of that version. If code has written it already, there is none. */
  hold(path: RawName): void {
    const { ledger, departures, folder } = this.stored;
    const entry = ledger.get(path);
    if (entry?.type !== "copy" || entry.isDependency || entry.size > this.room) return;
    if (this.held.has(path) || departures.get(path)) return;
    const bytes = openFolder(folder.workdir, parentOf(path))?.use((parent) =>
      withFile(parent, nameOf(path), (fd, { size }) => (size === entry.size ? readFileSync(fd) : undefined)),
    );
    if (!bytes || hashOfBytes(bytes) !== entry.content) return;
    this.held.set(path, { content: entry.content, bytes });
    this.room -= bytes.length;
  }

  get(path: RawName, content: string): Buffer | undefined {
    const spare = this.held.get(path);
    return spare?.content === content ? spare.bytes : undefined;
  }

  /** Call it just before a sync looks at the project, once the session's changes so far have their bases. */
  release(): void {
    this.held.clear();
    this.room = MOST_BYTES;
  }
}
