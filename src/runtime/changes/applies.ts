/** Carries a stored plan out, and takes it back, each wholly or not at all. */
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { attempt, DISK_FULL, errnoOf, messageOf, Refusal } from "../../core/errors.ts";
import type { Applied } from "../../device/changes.ts";
import { FolderLock } from "../../infra/blobs/folder-lock.ts";
import { PATCHES_FOLDER } from "../../infra/home/home.ts";
import { ChangedMeanwhile, ProjectWriter } from "./project-writer.ts";
import { type ApplyRecord, type Step, StoredApply } from "./stored-apply.ts";

const LOCK_FOLDER = join(PATCHES_FOLDER, "lock");
const lockIn = (home: string) => new FolderLock(join(home, LOCK_FOLDER));

export class Applies {
  private readonly lock: FolderLock;

  constructor(
    private readonly home: string,
    /**
     * Makes an apply's changes private again in its sessions, and gives a note where it cannot. Without that, they would
     * follow the project back and lose their work. It is called before the project goes back, in case of a crash, and
     * again after, since a run in between finds both sides equal and drops the change.
     */
    private readonly giveBack: (stored: StoredApply) => Promise<string | undefined>,
  ) {
    this.lock = lockIn(home);
  }

  /** Removes the sockets of processes that were killed as they applied. */
  static async tidyLock(home: string): Promise<void> {
    if (existsSync(join(home, LOCK_FOLDER))) await lockIn(home).tidy();
  }

  carryOut(stored: StoredApply): Promise<Applied> {
    return this.lock.alone(async () => {
      await this.mend();
      const record = stored.read();
      if (stored.stage === "applied") return appliedOf(stored, record);
      if (stored.stage !== "planned") throw stored.missing();
      await stored.sync();
      const writer = new ProjectWriter(stored, record);
      let hasBegun = false;
      stored.advance("planned", "writing");
      try {
        writer.write(record.steps, "after", () => {
          const there = new Set(writer.sort("before").there);
          requireNone(record.steps.filter((step) => !there.has(step)));
          hasBegun = true;
        });
      } catch (error) {
        if (hasBegun) restore(stored);
        stored.remove();
        throw explain(error, writer, "since the diff was shown", "Apply again, to see the new diff.");
      }
      stored.advance("writing", "applied");
      return appliedOf(stored, record);
    });
  }

  takeBack(stored: StoredApply): Promise<Applied> {
    return this.lock.alone(async () => {
      await this.mend();
      const record = stored.read();
      if (stored.stage === "restored")
        return { ...appliedOf(stored, record), changes: [], note: "It had been taken back already." };
      if (stored.stage !== "applied") throw stored.missing();
      const writer = new ProjectWriter(stored, record);
      let hasBegun = false;
      const check = () => requireNone(writer.sort("after").elsewhere);
      try {
        check();
        // Before the first draft, so that none stays in the project after a crash.
        stored.advance("applied", "restoring");
        await this.giveBack(stored);
        writer.write(writer.sort("after").there, "before", () => {
          check();
          hasBegun = true;
        });
      } catch (error) {
        if (hasBegun) throw halfWritten(record, error);
        if (stored.isUnfinished) stored.advance("restoring", "applied");
        throw explain(
          error,
          writer,
          "since the apply",
          "Take those later edits back first, or edit the files yourself.",
        );
      }
      const note = await this.giveBack(stored);
      stored.advance("restoring", "restored");
      return { ...appliedOf(stored, record), note };
    });
  }

  of(sessionId: string): (Applied & { at: string })[] {
    const listed = (stored: StoredApply) => {
      const record = stored.stage === "applied" && stored.read();
      if (!record || record.sessionId !== sessionId) return undefined;
      return { ...appliedOf(stored, record), at: statSync(stored.folder).mtime.toISOString() };
    };
    return StoredApply.all(this.home)
      .flatMap((stored) => attempt(() => listed(stored)) ?? [])
      .sort((one, other) => other.at.localeCompare(one.at));
  }

  async recover(): Promise<string[]> {
    return this.unfinished().length > 0 ? this.lock.alone(() => this.mend()) : [];
  }

  private unfinished(): StoredApply[] {
    return StoredApply.all(this.home).filter(({ isUnfinished }) => isUnfinished);
  }

  /** Whoever holds the lock knows that an unfinished apply has lost its process. */
  private async mend(): Promise<string[]> {
    const notes: string[] = [];
    for (const stored of this.unfinished()) {
      const { project, sessionId } = stored.read();
      await this.giveBack(stored);
      const edited = restore(stored).map(({ shown }) => shown.path);
      const untold = await this.giveBack(stored);
      stored.advance(stored.stage ?? "writing", "restored");
      const kept =
        edited.length > 0 ? ` These were edited since, and stay as they are: ${edited.join(", ")}.` : "";
      const note = `An apply of ${sessionId} to ${project} was cut off, and has been taken back.${kept}`;
      notes.push(untold ? `${note} ${untold}` : note);
    }
    return notes;
  }
}

/** Puts back each file that is as the apply wrote it, and gives the steps whose files someone has edited. */
function restore(stored: StoredApply): Step[] {
  const record = stored.read();
  const writer = new ProjectWriter(stored, record);
  try {
    writer.removeDrafts();
    const { there, elsewhere } = writer.sort("after");
    writer.write(there, "before");
    return elsewhere;
  } catch (error) {
    // The project itself has gone.
    if (!existsSync(record.project)) return [];
    throw halfWritten(record, error);
  }
}

function requireNone(steps: Step[]): void {
  if (steps.length > 0) throw new ChangedMeanwhile(steps.map(({ shown }) => shown.path));
}

function appliedOf({ id }: StoredApply, { sessionId, project, steps }: ApplyRecord): Applied {
  const changes = steps.map(({ shown: { path, kind } }) => ({ path, kind }));
  return { apply_id: id, session_id: sessionId, project, changes };
}

/** A system error's own message names a descriptor or a draft, which tells a person nothing. */
function causeOf(error: unknown): string {
  return errnoOf(error) ? (messageOf(error).split(",")[0] ?? "") : messageOf(error);
}

function explain(error: unknown, { current }: ProjectWriter, when: string, remedy: string): unknown {
  if (error instanceof Refusal) return error;
  if (error instanceof ChangedMeanwhile)
    return new Refusal(
      "conflict",
      `Nothing was changed. In the project, these have changed ${when}: ${error.message}.`,
      remedy,
    );
  return new Refusal(
    DISK_FULL.includes(errnoOf(error) ?? "") ? "resource_exhausted" : "permission_denied",
    `Nothing was changed. ${current || "The project"} could not be written: ${causeOf(error)}.`,
    "Check that the project's disk has room and that you may write there, and try again.",
  );
}

function halfWritten({ project }: ApplyRecord, error: unknown): Refusal {
  return new Refusal(
    "conflict",
    `An apply to ${project} is half written, and could not be taken back: ${causeOf(error)}.`,
    "Mend that. The next `sessionwell diff` or `sessionwell apply` then takes it back.",
  );
}
