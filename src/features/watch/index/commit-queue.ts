import { setTimeout as sleep } from "node:timers/promises";
import { MB } from "../../../core/text.ts";
import type { Outcome, ReadSegment } from "./commit.ts";

// Writing this much holds up the server's other calls for about 50 ms.
const GROUP_CHARACTERS = MB;

interface Waiting {
  read: ReadSegment;
  resolve(outcome: Outcome): void;
  reject(error: unknown): void;
}

/** Commits the readers' segments in groups, and lets other calls through between two groups. */
export class CommitQueue {
  private readonly waiting: Waiting[] = [];
  private isDraining = false;

  constructor(
    private readonly commit: (reads: ReadSegment[]) => Promise<Outcome[]>,
    private readonly gatherMs: number,
  ) {}

  add(read: ReadSegment): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ read, resolve, reject });
      if (!this.isDraining) void this.drain();
    });
  }

  private async drain(): Promise<void> {
    this.isDraining = true;
    while (this.waiting.length > 0) {
      await sleep(this.groupLength() < this.waiting.length ? Math.min(5, this.gatherMs) : this.gatherMs);
      const group = this.waiting.splice(0, this.groupLength());
      try {
        const outcomes = await this.commit(group.map(({ read }) => read));
        for (const [index, outcome] of outcomes.entries()) group[index]?.resolve(outcome);
      } catch (error) {
        for (const { reject } of group) reject(error);
      }
    }
    this.isDraining = false;
  }

  private groupLength(): number {
    let characters = 0;
    const last = this.waiting.findIndex(({ read }) => {
      characters += read.segment.items.length;
      return characters >= GROUP_CHARACTERS;
    });
    return last < 0 ? this.waiting.length : last + 1;
  }
}
