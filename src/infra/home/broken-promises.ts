/** The sandbox's promises that `doctor` has seen fail on this machine. */
import { readFileSync, rmSync } from "node:fs";
import { arch, release, type } from "node:os";
import { join } from "node:path";
import { build } from "../../core/build.ts";
import { Damaged, parseChecked, withChecksum } from "../../core/damage.ts";
import { writeDurably } from "../../core/durable.ts";
import { isNewerFormat, newerFormat, unless } from "../../core/errors.ts";

export const DOCTOR_FILE = "doctor.json";
const FORMAT = 1;

/** An entry holds only for the back end, the system and the release that it was made with. */
interface Entry {
  sandbox: string;
  system: string;
  version: string;
  broken: string[];
}

export class BrokenPromises {
  private readonly path: string;
  private readonly key: Omit<Entry, "broken">;

  constructor(home: string, sandbox: string) {
    this.path = join(home, DOCTOR_FILE);
    this.key = { sandbox, system: `${type()} ${release()} ${arch()}`, version: build.version };
  }

  list(): string[] {
    return this.entries().find((entry) => this.fits(entry))?.broken ?? [];
  }

  /** A promise in neither list was not checked, and keeps its last finding. A damaged file is replaced. */
  async update(broken: string[], held: string[]): Promise<void> {
    let entries: Entry[] = [];
    try {
      entries = this.entries();
    } catch (error) {
      if (!(error instanceof Damaged)) throw error;
    }
    const earlier = entries.find((entry) => this.fits(entry))?.broken ?? [];
    const now = [...new Set([...earlier.filter((promise) => !held.includes(promise)), ...broken])];
    // Several machines may share one home, so their entries stay.
    const findings = entries.filter((entry) => !this.fits(entry));
    if (now.length > 0) findings.push({ ...this.key, broken: now });
    if (findings.length === 0) rmSync(this.path, { force: true });
    else await writeDurably(this.path, withChecksum({ format: FORMAT, findings }));
  }

  private fits({ sandbox, system, version }: Entry): boolean {
    return sandbox === this.key.sandbox && system === this.key.system && version === this.key.version;
  }

  private entries(): Entry[] {
    const text = unless(["ENOENT"], () => readFileSync(this.path, "utf8"));
    if (text === undefined) return [];
    const { format, findings } = parseChecked<{ format: number; findings: Entry[] }>(text) ?? {};
    if (isNewerFormat(format, FORMAT)) throw newerFormat(this.path, format, FORMAT);
    if (Array.isArray(findings)) return findings;
    throw new Damaged(`${this.path} is damaged.`, "Run `sessionwell doctor`, which writes it again.");
  }
}
