import { existsSync } from "node:fs";
import { join } from "node:path";
import { asRefusal } from "../../core/errors.ts";
import type { Applied, ApplyDevice, ChangesPage, ChangesQuery, KeptPatch } from "../../device/changes.ts";
import { readableName } from "../../infra/files/folder.ts";
import { Applies } from "../changes/applies.ts";
import { keepPatch, keepTakenBack, removeExpired } from "../changes/kept-patches.ts";
import { readChanges } from "../changes/pages.ts";
import { planApply } from "../changes/planner.ts";
import { countChanges, type Subject } from "../changes/review.ts";
import { type ApplyRecord, StoredApply } from "../changes/stored-apply.ts";
import { EXECUTABLE, LINK } from "../changes/versions.ts";
import { listChanges } from "../view/list-changes.ts";
import { privateLine } from "../view/wording.ts";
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
    this.applies = new Applies(home);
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
    const { hasView, project } = this.sessions.recordOf(sessionId);
    if (!hasView || !project || written.length === 0) return undefined;
    const paths = new Set(written);
    const changes = await listChanges(this.sessions.folderOf(sessionId), project, (_, isFolder) => isFolder);
    const changed = changes.filter(({ kind }) => kind === "modified").map(({ path }) => readableName(path));
    const line = privateLine(
      sessionId,
      changed.filter((path) => paths.has(path)),
    );
    return line && this.sessions.maskOf(sessionId).text(line);
  }

  async plan(sessionId: string, paths: string[]) {
    await this.recover();
    removeExpired(this.home);
    return planApply(await this.subjectOf(sessionId), paths);
  }

  async carryOut(sessionId: string, applyId: string): Promise<Applied> {
    const stored = new StoredApply(this.home, applyId);
    const record = stored.read();
    if (record.sessionId !== sessionId) throw stored.missing();
    const applied = await this.applies.carryOut(stored);
    return { ...applied, note: await this.tellSession(stored, record, false) };
  }

  async discard(applyId: string): Promise<void> {
    const stored = new StoredApply(this.home, applyId);
    if (stored.stage === "planned") stored.remove();
  }

  async takeBack(applyId: string): Promise<Applied> {
    const stored = new StoredApply(this.home, applyId);
    const tell = () => this.tellSession(stored, stored.read(), true);
    // Untold, the session would follow the project back and lose its work. It is told before, in case of a crash,
    // and again after, since a run in between finds both sides equal and drops the change.
    const takenBack = await this.applies.takeBack(stored, tell);
    return takenBack.changes.length > 0 ? { ...takenBack, note: await tell() } : takenBack;
  }

  recover(): Promise<string[]> {
    return this.applies.recover();
  }

  /** Gives the session's files their new bases, and a note if that fails. */
  private async tellSession(
    stored: StoredApply,
    { sessionId, steps }: ApplyRecord,
    isTakenBack: boolean,
  ): Promise<string | undefined> {
    const folder = this.sessions.folderOf(sessionId);
    if (!folder.exists) return isTakenBack ? keepTakenBack(stored) : undefined;
    const bases = steps.map(({ path, base, session }) => {
      const version = isTakenBack ? base : session;
      return {
        path,
        base: version
          ? {
              file: join(stored.folder, version.hash),
              type: version.mode === LINK ? ("link" as const) : ("file" as const),
              mode: version.mode === EXECUTABLE ? 0o755 : 0o644,
            }
          : null,
      };
    });
    const { supervisors } = this.sessions;
    const tell = async () => {
      // An applied large file is shown as a link, through which the session would lose its own content.
      const written = steps.filter(({ after }) => after.version && after.version.mode !== LINK);
      if (isTakenBack)
        await supervisors.ask(
          folder,
          "makePrivate",
          written.map(({ path }) => readableName(path)),
        );
      await supervisors.ask(folder, "setBases", bases);
    };
    return tell().then(
      () => undefined,
      (error) =>
        `The session could not be told, so its list of changes may be out of date: ${asRefusal(error).message}`,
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
