import { MB } from "../../core/text.ts";
import type { OutputStore } from "../output/output-store.ts";
import { type CheckedOutput, readOutput } from "./worker-outputs.ts";
import type { Fields } from "./worker-replies.ts";

// A cell has one result or error, and magics that run cells add a few.
const MOST_ENDINGS = 1000;
const MOST_HELD = { displays: 1000, characters: 16 * MB };

/**
 * Passes the workers' outputs to the store. A display may be updated thousands of times, so after its first
 * update only its latest state is held, until someone reads the run or the run ends.
 */
export class Displays {
  /** The displays that this run has updated, each with its state that the store has yet to get. */
  private readonly updated = new Map<string, { latest: CheckedOutput; characters: number } | undefined>();
  /** The ids of the latest displays that had one. */
  private readonly shownIds = new Set<string>();
  private heldCharacters = 0;
  private endings = 0;

  constructor(private readonly output: OutputStore) {}

  /** Returns false for a line that no worker would send. */
  receive(line: Fields): boolean {
    const checked = readOutput(line);
    if (!checked || (checked.output.kind !== "display" && ++this.endings > MOST_ENDINGS)) return false;
    const { display } = checked;
    if (display?.isUpdate && this.updated.has(display.id)) this.hold(display.id, checked);
    else {
      if (display) this.release(display.id);
      if (display?.isUpdate) this.updated.set(display.id, undefined);
      else if (display) this.replaceEarlier(display.id, checked);
      this.store(checked);
    }
    if (this.heldCharacters > MOST_HELD.characters) this.flush();
    if (this.updated.size > MOST_HELD.displays) this.forgetUpdates();
    return true;
  }

  flush(): void {
    for (const id of this.updated.keys()) this.release(id);
  }

  endRun(): void {
    this.forgetUpdates();
    this.endings = 0;
  }

  private forgetUpdates(): void {
    this.flush();
    this.updated.clear();
  }

  /** As in Jupyter, all displays with one id show the same, so a further one updates the earlier ones. */
  private replaceEarlier(id: string, { output }: CheckedOutput): void {
    if (this.shownIds.delete(id)) this.output.addRich(output, {}, { id, isUpdate: true });
    this.shownIds.add(id);
    const [oldest = ""] = this.shownIds;
    if (this.shownIds.size > MOST_HELD.displays) this.shownIds.delete(oldest);
  }

  private hold(id: string, latest: CheckedOutput): void {
    const characters = JSON.stringify(latest).length;
    this.heldCharacters += characters - (this.updated.get(id)?.characters ?? 0);
    this.updated.set(id, { latest, characters });
  }

  private release(id: string): void {
    const held = this.updated.get(id);
    if (!held) return;
    this.updated.set(id, undefined);
    this.heldCharacters -= held.characters;
    this.store(held.latest);
  }

  private store({ output, forModel, display, unread }: CheckedOutput): void {
    // A result follows all that the cell printed, the last state of its progress bars included.
    if (output.kind !== "display") this.output.finishLines();
    this.output.addRich(output, forModel, display);
    for (const type of this.output.isFlooded ? [] : unread)
      this.output.addNote(
        `The history does not keep this display's ${type}, which has too many values or levels.`,
      );
  }
}
