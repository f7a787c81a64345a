import type { Call, Caller } from "../../core/call.ts";
import { Refusal, unlessDiskFull } from "../../core/errors.ts";
import { isUndoId, sessionIdFrom, sessionOfRun } from "../../core/ids.ts";
import { keyAfter, type PageRequest, rowsToFetch, toPage } from "../../core/paging.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { confines } from "../../core/settings/settings.ts";
import { sentences } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import { keptLine, notKeptLine } from "../../device/changes.ts";
import type { Actor, Device, SessionRecord, SessionRequest, Started } from "../../device/device.ts";
import { noSuchSession } from "../../device/missing.ts";
import { ageKey } from "../../infra/db/paging.ts";
import { Clock } from "../../infra/home/clock.ts";
import { keepsState, languageNamed } from "../../workers/languages.ts";
import { inspectionOf } from "./inspection.ts";
import { actorOf, type OwnerOrHeir, ownerOf } from "./ownership.ts";
import { privateChangesOf } from "./private-changes.ts";
import { isPrivileged, type Privileges, privilegesOf, requireWithin } from "./privileges.ts";
import type { inspected, listed, stakes, started, stopped } from "./shapes.ts";
import type { SessionRow, SessionStore } from "./store.ts";

const TOUCH_EVERY_MS = 1000;
const THROW_AWAY_KEPT_MS = 24 * 3600 * 1000;
const SWEPT_AT_ONCE = 5;
const LONGEST_FORK_STEM = 90;
const NO_PROJECT =
  "There is no project, so code sees none of the person's files. They can open the project's folder in their client, or set SESSIONWELL_PROJECT to it in this server's settings. Then start a new session.";

declare module "../../core/tool.ts" {
  interface Services {
    sessions: Sessions;
  }
}

/** What sessions need of the snapshots feature, which itself builds on them. */
export interface SessionSnapshots {
  of(call: Call, sessionId: string): Promise<{ snapshot_id: string; workspace_id: string }[]>;
  delete(snapshotIds: string[]): Promise<number>;
}

export class Sessions {
  private readonly clock: Clock;

  constructor(
    private readonly store: SessionStore,
    private readonly device: Device,
    private readonly settings: Settings,
    private readonly snapshots: SessionSnapshots,
  ) {
    this.clock = new Clock(settings.home);
  }

  async start(
    call: Call,
    input: { language: string; name?: string; project_files?: boolean },
  ): Promise<Returned<typeof started>> {
    const record = await this.create(call, {
      name: input.name ?? null,
      language: languageNamed(input.language),
      throwAway: false,
      projectFiles: input.project_files,
    });
    try {
      const started = describeStarted(record, await this.device.startSession(record.sessionId));
      return { ...started, note: sentences(started.note, this.noteOnProject(record.project)) };
    } catch (error) {
      await this.remove(record.sessionId);
      throw error;
    }
  }

  /** A team's code is not meant to have a project. */
  noteOnProject(project = this.settings.project): string | undefined {
    return project || this.settings.team || this.settings.cluster ? undefined : NO_PROJECT;
  }

  async create(
    call: Call,
    what: Pick<SessionRequest, "name" | "language" | "throwAway" | "sealedCopyOf" | "projectFiles">,
  ): Promise<SessionRecord> {
    const [sessionId, owner] = [sessionIdFrom(call.token), ownerOf(call)];
    // For a throw-away session, the audit trail records the run and not the session.
    if (!what.throwAway) await call.willChange(owner.workspaceId, sessionId);
    const record = await this.device.createSession({ sessionId, owner, ...what });
    if (this.device.hasOwnSettings) await this.keepIfAllowed(call, record);
    await this.store.add({ ...rowOf(record), last_used_at: this.clock.latest() });
    if (what.throwAway) await this.sweepThrowAways();
    return record;
  }

  register(record: SessionRecord): Promise<void> {
    return this.store.add(rowOf(record));
  }

  async all(call: Call): Promise<SessionRow[]> {
    return (await this.store.all(call.readableWorkspaceIds)).filter((row) => !row.throw_away);
  }

  async list(
    call: Call,
    input: PageRequest & { query?: string | undefined },
  ): Promise<Returned<typeof listed>> {
    const [after, most] = [keyAfter("sessions", input), rowsToFetch(input)];
    const rows = await (input.query
      ? this.store.search(call.readableWorkspaceIds, input.query, after, most)
      : this.store.list(call.readableWorkspaceIds, after, most));
    const statuses = await Promise.all(rows.map((row) => this.device.sessionStatus(row.session_id)));
    const gone = rows.filter((_, index) => !statuses[index]);
    const removals = Promise.all(gone.map(({ session_id }) => this.store.remove(session_id)));
    if ((await unlessDiskFull(removals))?.length) return this.list(call, input);
    const entries = rows.flatMap((row, index) => {
      const { session_id, workspace_id, name, language, project, last_used_at } = row;
      const mine = row.conversation_id !== null && row.conversation_id === call.conversationId;
      const known = {
        session_id,
        name,
        language,
        stateful: keepsState(language),
        project,
        mine,
        last_used_at,
        workspace_id,
      };
      const status = statuses[index];
      return status
        ? [
            {
              key: ageKey(row.created_at, session_id),
              row: { ...known, ...status, forked_from: row.forked_from },
            },
          ]
        : [];
    });
    const { rows: sessions, next_cursor } = toPage("sessions", input, entries);
    return { sessions, next_cursor, languages: await this.device.languages() };
  }

  async inspect(
    call: Call,
    input: { session_id: string; full: boolean },
  ): Promise<Returned<typeof inspected>> {
    await this.use(call, input.session_id);
    const details = await this.device.inspectSession(input.session_id);
    const inspection = inspectionOf(input.session_id, details, input.full);
    const { count, line } = await privateChangesOf(this.device, input.session_id);
    return { ...inspection, private_changes: count || undefined, note: sentences(inspection.note, line) };
  }

  /** What a stop would end or delete. */
  async stakes(call: Call, sessionId: string): Promise<Returned<typeof stakes>> {
    await this.use(call, sessionId);
    const [details, changes, diff, snapshots] = await Promise.all([
      this.device.inspectSession(sessionId),
      privateChangesOf(this.device, sessionId),
      // This is refused where the workdir shows no project. Any other failure shows in the count.
      this.device
        .readChanges(sessionId, { paths: [], form: "text", mostCharacters: 1000 })
        .catch(() => undefined),
      this.snapshots.of(call, sessionId),
    ]);
    return {
      is_busy: details.state === "busy",
      variable_count: details.variableCount,
      disk_bytes: details.diskBytes,
      private_changes: changes.count ?? null,
      unkept_changes: diff ? diff.left_out.length + diff.ignored : 0,
      snapshot_count: snapshots.filter((one) => !isUndoId(one.snapshot_id)).length,
    };
  }

  async stop(
    call: Call,
    input: { session_id: string; keep_snapshots: boolean },
  ): Promise<Returned<typeof stopped>> {
    const { session_id } = input;
    const row = await this.visible(call, session_id);
    if (row) await call.willChange(row.workspace_id, session_id);
    // A stop must work on a full disk, and for a damaged session.
    const kept = row && (await this.keepChanges(row).catch((error) => ({ note: notKeptLine(error) })));
    const deleted = row ? await this.remove(session_id) : false;
    const all = input.keep_snapshots ? [] : await this.snapshots.of(call, session_id);
    const doomed = all.filter((one) => !isUndoId(one.snapshot_id));
    await Promise.all(
      doomed.map((one) => call.willChange(one.workspace_id, one.snapshot_id, session_id, "delete")),
    );
    const snapshots_deleted = await this.snapshots.delete(doomed.map((one) => one.snapshot_id));
    await this.snapshots.delete(all.map((one) => one.snapshot_id).filter(isUndoId));
    return { session_id, deleted, snapshots_deleted, ...kept };
  }

  /** Keeps a patch of the private changes of a session that is about to go. */
  async keepChanges({ session_id, project }: SessionRow): Promise<{ patch?: string; note?: string }> {
    if (!project || !(await this.device.readSession(session_id))?.hasView) return {};
    const kept = await this.device.keepChanges(session_id);
    const { team, cluster } = this.settings;
    const device = cluster && kept && (await this.device.sessionStatus(session_id))?.device;
    return kept
      ? { patch: kept.file, note: keptLine(kept, device ? `the device ${device}` : team && "the server") }
      : {};
  }

  /**
   * The session, if it exists and this call may use it. Asking counts as a use, unless the page asks, as it does
   * by itself.
   */
  async visible(call: Call, sessionId: string): Promise<SessionRow | undefined> {
    const row = await this.store.find(sessionId, call.readableWorkspaceIds);
    if (!row) return undefined;
    await this.requireAllowed(call, row.privileges);
    if (call.via !== "page" && Math.abs(Date.now() - Date.parse(row.last_used_at)) >= TOUCH_EVERY_MS) {
      // A failure is ignored, since reading and deleting must work on a full disk.
      await this.store.touch(sessionId, this.clock.latest()).catch(() => {});
    }
    return row;
  }

  /** Unlike `visible`, this does not count as a use. */
  async exists(call: Call, sessionId: string): Promise<boolean> {
    return (await this.store.find(sessionId, call.readableWorkspaceIds)) !== undefined;
  }

  async requireAllowed(call: Call, storedPrivileges: string): Promise<void> {
    const privileges: Privileges = JSON.parse(storedPrivileges);
    if (call.via === "mcp" && isPrivileged(privileges) && (await this.device.confinesCode())) {
      requireWithin(this.settings, privileges);
    }
  }

  async use(call: Call, sessionId: string): Promise<SessionRow> {
    const row = await this.visible(call, sessionId);
    if (!row || row.throw_away) throw noSuchSession(sessionId);
    return row;
  }

  async isNameTaken(call: Call, name: string): Promise<boolean> {
    const ids = await this.store.idsNamed(name);
    return (await Promise.all(ids.map((id) => this.store.find(id, call.readableWorkspaceIds)))).some(Boolean);
  }

  /** Whatever is read from a session must say when the session has gone back with a lost device. So must "not found". */
  async withLoss<T extends object>(call: Call, sessionId: string, reading: Promise<T>): Promise<T> {
    if (!this.device.untoldLoss) return reading;
    const result = await reading.catch(async (error: unknown) => {
      if (!(error instanceof Refusal) || error.code !== "not_found") throw error;
      const loss = (await this.visible(call, sessionId)) && (await this.device.untoldLoss?.(sessionId));
      throw loss ? new Refusal(error.code, `${error.message} ${loss}`, error.remedy, error.details) : error;
    });
    const loss = await this.device.untoldLoss(sessionId);
    const { note } = result as { note?: string };
    return !loss || note?.includes(loss) ? result : { ...result, note: sentences(loss, note) };
  }

  actorOf(call: Call, session: SessionRow): Actor {
    return actorOf(call, session, Boolean(this.settings.team));
  }

  /** The conversation that holds the session that a call names, directly or through a run. */
  async holderOf(caller: Caller, sessionId?: string, runId?: string): Promise<string | undefined> {
    const named = sessionId ?? (runId && sessionOfRun(runId));
    const row = named
      ? await this.store.find(
          named,
          caller.workspaces.map(({ id }) => id),
        )
      : undefined;
    return (row?.person_id === caller.personId && row.conversation_id) || undefined;
  }

  /** Indexes the sessions that a crash or a lost database left out. */
  async reindex(ownerOrHeir: OwnerOrHeir): Promise<void> {
    for (const sessionId of await this.unindexed()) {
      const record = await this.device.readSession(sessionId).catch(() => undefined);
      if (record) await this.register({ ...record, owner: await ownerOrHeir(record.owner) });
    }
  }

  async remove(sessionId: string): Promise<boolean> {
    const deleted = await this.device.removeSession(sessionId);
    await unlessDiskFull(this.store.remove(sessionId));
    return deleted;
  }

  /** A device may grant more than this server, which could then neither use the session nor stop it. */
  private async keepIfAllowed(call: Call, record: SessionRecord): Promise<void> {
    try {
      await this.requireAllowed(call, rowOf(record).privileges);
    } catch (error) {
      await this.remove(record.sessionId);
      if (!(error instanceof Refusal)) throw error;
      throw new Refusal(
        error.code,
        `The device grants more than this server does, so no session was made. ${error.message}`,
        "The operator should give front ends and devices the same SESSIONWELL_ALLOW_NET.",
      );
    }
  }

  private async unindexed(): Promise<string[]> {
    const candidates = await this.device.sessionsToIndex();
    const indexed = new Set(candidates.length > 0 ? await this.store.ids() : []);
    return candidates.filter((sessionId) => !indexed.has(sessionId));
  }

  /** Removes expired throw-away sessions, which are kept only for their run's output. */
  private async sweepThrowAways(): Promise<void> {
    const expiry = throwAwayExpiry(this.clock.earliest());
    for (const { session_id } of await this.store.throwAwaysUnusedSince(expiry, SWEPT_AT_ONCE)) {
      const isBusy = (await this.device.sessionStatus(session_id))?.state === "busy";
      await (isBusy ? this.store.touch(session_id, this.clock.latest()) : this.remove(session_id));
    }
  }
}

export function throwAwayExpiry(now = Date.now()): string {
  return new Date(now - THROW_AWAY_KEPT_MS).toISOString();
}

/** The name ends as the fork's id does, so forks that are made at the same moment get different names. */
export function forkName(parent: string | null, sessionId: string): string {
  const stem = [...(parent ?? "").replace(/(^|-)fork-[0-9a-z]{4}$/, "")].slice(0, LONGEST_FORK_STEM).join("");
  return [stem, "fork", sessionId.slice(-4)].filter(Boolean).join("-");
}

export function describeStarted(
  record: SessionRecord,
  { workdir, unenforced, grants, programFolders, note }: Started,
): Returned<typeof started> {
  return {
    session_id: record.sessionId,
    workspace_id: record.owner.workspaceId,
    name: record.name,
    language: record.language,
    stateful: keepsState(record.language),
    workdir,
    sandbox: record.sandbox,
    confined: confines(record.sandbox),
    unenforced,
    project: record.project,
    interpreter: record.interpreter.path,
    interpreter_version: record.interpreter.version,
    limits: record.limits,
    grants,
    program_folders: programFolders,
    note,
  };
}

function rowOf(record: SessionRecord): SessionRow {
  return {
    session_id: record.sessionId,
    workspace_id: record.owner.workspaceId,
    person_id: record.owner.personId,
    conversation_id: record.owner.conversationId,
    name: record.name,
    language: record.language,
    project: record.project,
    forked_from: record.forkedFrom ?? null,
    privileges: JSON.stringify(privilegesOf(record)),
    throw_away: record.throwAway ? 1 : 0,
    created_at: record.createdAt,
    last_used_at: record.createdAt,
  };
}
