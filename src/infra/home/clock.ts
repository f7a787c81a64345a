import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { uptime } from "node:os";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { attempt, Refusal } from "../../core/errors.ts";
import { processTable } from "../processes/processes.ts";

export const CLOCK_FILE = "clock-v1";

const DAY_MS = 24 * 3600 * 1000;
const WORTH_NOTING_MS = 60_000;

/**
 * The wall clock, for whatever is deleted by age. The home notes when the machine booted by that clock, which
 * stays the same until the clock is set. Up to a day is let pass, as a virtual machine loses that in its sleep.
 */
export class Clock {
  private readonly path: string;

  constructor(home: string) {
    this.path = join(home, CLOCK_FILE);
  }

  /** Records a reading, since a jump can be told only from an earlier one. */
  note(): void {
    this.jumpMs();
  }

  /** The time to measure an age with. No jump of the clock makes anything older. */
  earliest(): number {
    return Date.now() - Math.max(0, this.jumpMs());
  }

  /** The time to stamp a use with. It will not look old once the clock is put right. */
  latest(): string {
    return new Date(Date.now() - Math.min(0, this.jumpMs())).toISOString();
  }

  requireSteady(): void {
    if (!existsSync(this.path)) return;
    const days = Math.round(this.jumpMs() / DAY_MS);
    if (days === 0) return;
    throw new Refusal(
      "conflict",
      `This machine's clock has jumped ${days > 0 ? "forward" : "back"} by ${Math.abs(days)} d, so ages cannot be trusted. Nothing was removed.`,
      `Put the clock right. If it is right now, delete ${this.path} and try again.`,
    );
  }

  /** How far the clock has jumped. Zero while it is steady, and where the system does not name its boots. */
  private jumpMs(): number {
    const boot = processTable.bootId();
    if (!boot) return 0;
    const bootedAt = Math.round(Date.now() - uptime() * 1000);
    const noted = attempt(() => readFileSync(this.path, "latin1")) ?? "";
    const notedAt = Number(noted.split(" ")[1]);
    // A damaged note counts as none, and is written again.
    const moved = noted === noteOf(boot, notedAt) ? bootedAt - notedAt : undefined;
    if (moved !== undefined && Math.abs(moved) > DAY_MS) return moved;
    if (moved === undefined || Math.abs(moved) > WORTH_NOTING_MS)
      attempt(() => writeFileSync(this.path, noteOf(boot, bootedAt), { mode: 0o600 }));
    return 0;
  }
}

function noteOf(boot: string, bootedAt: number): string {
  return `${boot} ${bootedAt} ${crc32(`${boot} ${bootedAt}`)}\n`;
}
