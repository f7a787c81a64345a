import { existsSync } from "node:fs";
import { join } from "node:path";
import { asRefusal, attempt } from "../../core/errors.ts";
import { sentences } from "../../core/text.ts";
import type { Applied, ApplyDevice, ChangesPage, ChangesQuery, KeptPatch } from "../../device/changes.ts";
import { type RawName, rawName, readableName } from "../../infra/files/folder.ts";
import { Applies } from "../changes/applies.ts";
import { basesBefore } from "../changes/giving-back.ts";
import { keepPatch, keepTakenBack, removeExpired } from "../changes/kept-patches.ts";
import { readChanges } from "../changes/pages.ts";
import { planApply } from "../changes/planner.ts";
import { privateNote } from "../changes/private-note.ts";
import { countChanges, type Subject } from "../changes/review.ts";
import { type Sharer, StoredApply } from "../changes/stored-apply.ts";
import { EXECUTABLE, LINK } from "../changes/versions.ts";
import { listChanges } from "../view/list-changes.ts";
import type { LocalSessions } from "./local-sessions.ts";

/** The private changes of this machine's sessions. Reading them needs only a session's folder. */
export class LocalChanges implements ApplyDevice {
  private readonly applies: Applies;

  constructor(
    private readonly home: string,
    private readonly isTeam: boolean,
    private readonly sessions: LocalSessions,
    /** Waits until no roll-back is half done. */
    private readonly settled: (sessionId: string) => Promise<unknown>,
  ) {
    this.applies = new Applies(home, (stored) => this.tellTakenBack(stored));
  }

  async count(sessionId: string): Promise<number> {
    return this.hasView(sessionId) ? countChanges(await this.subjectOf(sessionId)) : 0;
  }

  async read(sessionId: string, query: ChangesQuery): Promise<ChangesPage> {
    return readChanges(await this.subjectOf(sessionId), query);
  }

  async keep(sessionId: string): Promise<KeptPatch | undefined> {
    // A throw-away session's patch was kept when its run ended, just before its workdir went.
    const { workdir } = this.sessions.folderOf(sessionId);
    if (this.sessions.recordOf(sessionId).throwAway && !existsSync(workdir)) return undefined;
    return this.hasView(sessionId) ? keepPatch(await this.subjectOf(sessionId), this.isTeam) : undefined;
  }

  /** The line for a call that wrote these paths, if the project has any of them. */
  async lineFor(sessionId: string, written: string[]): Promise<string | undefined> {
    const record = this.sessions.recordOf(sessionId);
    const { hasView, project } = record;
    if (!hasView || !project || written.length === 0) return undefined;
    const paths = new Set(written);
    const changes = await listChanges(this.sessions.folderOf(sessionId), project, (_, isFolder) => isFolder);
    const changed = changes.filter(({ kind }) => kind === "modified").map(({ path }) => readableName(path));
    const line = await privateNote(
      record,
      this.home,
      changed.filter((path) => paths.has(path)),
    );
    return line && this.sessions.maskOf(sessionId).text(line);
  }

  async plan(sessionId: string, paths: string[]) {
    const note = sentences(...(await this.recover()));
    removeExpired(this.home);
    const subject = await this.subjectOf(sessionId);
    const others = this.sessions.ids().filter((id) => {
      const other = id === sessionId ? undefined : attempt(() => this.sessions.recordOf(id));
      return other?.hasView && !other.throwAway && other.project === subject.record.project;
    });
    const folders = new Map(others.map((id) => [id, this.sessions.folderOf(id)]));
    return { ...(await planApply(subject, paths, folders)), note };
  }

  async carryOut(sessionId: string, applyId: string): Promise<Applied> {
    const stored = new StoredApply(this.home, applyId);
    const record = stored.read();
    if (record.sessionId !== sessionId) throw stored.missing();
    const applied = await this.applies.carryOut(stored);
    const bases = record.steps.map(({ path, session }) => ({ path, base: session }));
    return { ...applied, note: await this.tell(stored, { sessionId, bases }) };
  }

  async discard(applyId: string): Promise<void> {
    const stored = new StoredApply(this.home, applyId);
    if (stored.stage === "planned") stored.remove();
  }

  async takeBack(applyId: string): Promise<Applied> {
    return this.applies.takeBack(new StoredApply(this.home, applyId));
  }

  async appliesOf(sessionId: string) {
    return this.applies.of(sessionId);
  }

  recover(): Promise<string[]> {
    return this.applies.recover();
  }

  /** Gives a note on each session that could not be told, or has ended. */
  private async tellTakenBack(stored: StoredApply): Promise<string | undefined> {
    const { sessionId, project, steps, sharers = [] } = stored.read();
    // An applied large file is shown as a link, through which a session would lose its own content.
    const files = new Set(
      steps.filter(({ after }) => after.version && after.version.mode !== LINK).map(({ path }) => path),
    );
    const folder = this.sessions.folderOf(sessionId);
    const bases = await basesBefore(folder, project, steps).catch(() => steps);
    const own = folder.exists
      ? await this.tell(stored, { sessionId, bases }, files)
      : "The session has ended.";
    const others = await Promise.all(sharers.map((one) => this.tell(stored, one, files)));
    // A view drops an applied file whose name is not UTF-8.
    const isLacking = own !== undefined || steps.some(({ path }) => rawName(readableName(path)) !== path);
    return sentences(own, ...others, isLacking && (await keepTakenBack(stored)));
  }

  /** Gives a session's files their new bases, and a note if that fails. Of `toCopy`, it first gets its own copies. */
  private async tell(
    stored: StoredApply,
    { sessionId, bases: given }: Sharer,
    toCopy: ReadonlySet<RawName> = new Set(),
  ): Promise<string | undefined> {
    const folder = this.sessions.folderOf(sessionId);
    if (!folder.exists) return undefined;
    const bases = given.map(({ path, base }) => ({
      path,
      base: base
        ? {
            file: join(stored.folder, base.hash),
            type: base.mode === LINK ? ("link" as const) : ("file" as const),
            mode: base.mode === EXECUTABLE ? 0o755 : 0o644,
          }
        : null,
    }));
    const { supervisors } = this.sessions;
    const tell = async () => {
      const copied = given.filter(({ path }) => toCopy.has(path)).map(({ path }) => readableName(path));
      if (copied.length > 0) await supervisors.ask(folder, "makePrivate", copied);
      await supervisors.ask(folder, "setBases", bases);
    };
    return tell().then(
      () => undefined,
      (error) =>
        `The session ${sessionId} could not be told, so its list of changes may be out of date: ${asRefusal(error).message}`,
    );
  }

  private hasView(sessionId: string): boolean {
    const { hasView, project } = this.sessions.recordOf(sessionId);
    return Boolean(hasView && project);
  }

  private async subjectOf(sessionId: string): Promise<Subject> {
    await this.settled(sessionId);
    const { sessions } = this;
    return {
      folder: sessions.folderOf(sessionId),
      record: sessions.recordOf(sessionId),
      mask: sessions.maskOf(sessionId),
    };
  }
}
