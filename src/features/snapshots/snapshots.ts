import { type Call, confinedTo } from "../../core/call.ts";
import { asRefusal, Refusal } from "../../core/errors.ts";
import { isUndoId, isWayBackId, sessionIdFrom, snapshotIdFrom, undoIdFrom } from "../../core/ids.ts";
import { keyAfter, rowsToFetch, toPage } from "../../core/paging.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { fitting, MB, REPLY_CHARACTERS, sentences, shorten } from "../../core/text.ts";
import type { Parsed, Returned } from "../../core/tool.ts";
import type { Device } from "../../device/device.ts";
import { noSuchSnapshot } from "../../device/missing.ts";
import {
  type ExportTarget,
  type Restored,
  type Snapshot,
  UNDO_HOURS,
  type Undone,
  undoExpiry,
  type VariableNames,
} from "../../device/snapshot-device.ts";
import { ageKey } from "../../infra/db/paging.ts";
import { ownerOf } from "../sessions/ownership.ts";
import { privilegesOf } from "../sessions/privileges.ts";
import { describeStarted, forkName, type Sessions } from "../sessions/sessions.ts";
import type { deleted, listed, restored, saved, snapshotInput } from "./shapes.ts";
import type { SnapshotIndex } from "./snapshot-index.ts";
import type { SnapshotRow } from "./store.ts";
import { type Target, Undo } from "./undo.ts";

const NAMES_SHOWN = 300;

type Input = Parsed<typeof snapshotInput>;
type Source = Pick<SnapshotRow, "workspace_id" | "session_name" | "privileges">;

declare module "../../core/tool.ts" {
  interface Services {
    snapshots: Snapshots;
  }
}

export class Snapshots {
  private readonly undo: Undo;

  constructor(
    private readonly index: SnapshotIndex,
    private readonly sessions: Sessions,
    private readonly device: Device,
    private readonly settings: Pick<Settings, "team" | "snapshotsMb">,
  ) {
    this.undo = new Undo(sessions, device);
  }

  async save(call: Call, input: Input): Promise<Returned<typeof saved>> {
    // This is most likely a restore whose action was left out, and a silent save would pass for one.
    if (input.snapshot_id || input.replace) {
      throw new Refusal(
        "validation",
        "save takes no snapshot_id or replace.",
        'Pass action "restore" or "delete", or leave them out.',
      );
    }
    if (input.name) throw new Refusal("validation", "save takes no name.", "Pass it as label.");
    const session = await this.sessions.use(call, required(input, "session_id"));
    const request = {
      snapshotId: snapshotIdFrom(call.token),
      label: input.label ?? null,
      owner: ownerOf(call, session.workspace_id),
    };
    await call.willChange(session.workspace_id, request.snapshotId, session.session_id);
    await this.index.deleteExpired();
    return this.register(await this.device.snapshots.save(session.session_id, request, call.progress));
  }

  async restore(call: Call, input: Input): Promise<Returned<typeof restored>> {
    if (input.name && input.replace) {
      throw new Refusal(
        "validation",
        "A roll-back makes no fork to name.",
        "Leave out name, or leave out replace.",
      );
    }
    const { before_run, session_id } = input;
    if (before_run && input.snapshot_id)
      throw new Refusal(
        "validation",
        "restore takes snapshot_id or before_run, and not both.",
        "Leave one out.",
      );
    if (before_run) {
      const target = await this.undo.before(call, before_run, session_id);
      return { ...(await this.restorePoint(call, target, input)), before_run };
    }
    const snapshot_id = required(input, "snapshot_id");
    if (isWayBackId(snapshot_id)) {
      const target = await this.undo.wayBack(call, snapshot_id, input.replace ? session_id : undefined);
      return { ...(await this.restorePoint(call, target, input)), snapshot_id };
    }
    const row = await this.find(call, snapshot_id);
    const snapshot = await this.device.snapshots.read(snapshot_id);
    if (!snapshot) throw noSuchSnapshot(snapshot_id);
    return { ...(await this.restoreSnapshot(call, row, snapshot, input)), snapshot_id };
  }

  private async restoreSnapshot(
    call: Call,
    source: Source,
    snapshot: Snapshot,
    input: Input,
  ): Promise<Returned<typeof restored>> {
    const adopted: Restored & { undo?: Snapshot | undefined } = await (input.replace
      ? this.rollBack(confinedTo(call, source.workspace_id), snapshot, input)
      : this.fork(call, source, snapshot, input.name));
    return {
      ...describeStarted(adopted.session, adopted),
      workspace_id: source.workspace_id,
      replaced: input.replace,
      undo_snapshot_id: adopted.undo?.snapshotId,
      restored_files: snapshot.files,
      ...namesThatFit(adopted, snapshot.note, adopted.note, input.replace ? gapsIn(adopted.undo) : undefined),
    };
  }

  private async restorePoint(call: Call, target: Target, input: Input): Promise<Returned<typeof restored>> {
    const { session, holderId, pointId } = target;
    const { session_id, workspace_id } = session;
    if (input.replace && holderId === session_id) {
      const undone = await this.undo.rollBack(call, target);
      return {
        ...describeStarted(undone.session, undone),
        workspace_id,
        replaced: true,
        undo_snapshot_id: undone.wayBackId,
        restored_files: undone.files,
        skipped_files: fitting(undone.skipped_files, REPLY_CHARACTERS / 8),
        ...namesThatFit(undone, undone.pointNote, undone.note, gapsIn(undone.wayBack)),
      };
    }
    // The right to change is checked, and the change entered, before the point is copied.
    await call.willChange(workspace_id, input.replace ? session_id : sessionIdFrom(call.token), pointId);
    const entered = { ...call, willChange: async () => {} };
    return this.undo.asSnapshot(call, target, async (snapshot) => {
      const source = {
        workspace_id,
        session_name: session.name,
        privileges: JSON.stringify(privilegesOf(snapshot.setup)),
      };
      return {
        ...(await this.restoreSnapshot(entered, source, snapshot, { ...input, session_id })),
        skipped_files: fitting(snapshot.skipped_files, REPLY_CHARACTERS / 8),
      };
    });
  }

  async list(call: Call, input: Input): Promise<Returned<typeof listed>> {
    await this.index.refresh();
    const list = `snapshots of ${input.session_id ?? "all"}`;
    const rows = await this.index.store.list(
      call.readableWorkspaceIds,
      input.session_id,
      keyAfter(list, input),
      rowsToFetch(input),
    );
    const entries = rows.map(({ person_id, privileges, ...row }) => ({
      key: ageKey(row.created_at, row.snapshot_id),
      row,
    }));
    const { rows: snapshots, next_cursor } = toPage(list, input, entries);
    const usage = this.settings.team ? await this.usageOf(call) : await this.usage();
    // A team's members must not learn of a snapshot whose workspace is unknown.
    const damaged = this.settings.team ? [] : [...this.index.damaged.keys()];
    const note = `These snapshots are damaged, and cannot be listed: ${shorten(damaged.join(", "), NAMES_SHOWN)}.`;
    return { snapshots, next_cursor, ...usage, note: damaged.length > 0 ? note : undefined };
  }

  async delete(call: Call, input: Input): Promise<Returned<typeof deleted>> {
    const snapshot_id = required(input, "snapshot_id");
    refuseWayBack(snapshot_id);
    const row = await this.visible(call, snapshot_id);
    if (row && input.session_id && row.session_id !== input.session_id)
      throw ofAnotherSession(snapshot_id, "Leave session_id out to delete it.");
    // A snapshot too damaged to index has no known owner, so only a person at the machine may delete it.
    const mayDelete = row !== undefined || (call.via === "command" && (await this.isDamaged(snapshot_id)));
    if (mayDelete)
      await call.willChange(row?.workspace_id ?? call.workspaceId, snapshot_id, row?.session_id ?? undefined);
    const isDeleted = mayDelete && (await this.index.delete([snapshot_id])) > 0;
    if (row?.session_id && !isUndoId(snapshot_id)) await this.deleteLoneUndos(call, row.session_id);
    return { snapshot_id, deleted: isDeleted };
  }

  async exportTo(
    call: Call,
    snapshot_id: string,
    target: ExportTarget,
  ): Promise<{ snapshot_id: string; path: string; bytes: number }> {
    await call.willChange((await this.find(call, snapshot_id)).workspace_id, snapshot_id);
    return {
      snapshot_id,
      path: target.path,
      ...(await this.device.snapshots.exportTo(snapshot_id, target, call.progress)),
    };
  }

  async importFrom(call: Call, path: string): Promise<Returned<typeof saved>> {
    const request = { snapshotId: snapshotIdFrom(call.token), label: null, owner: ownerOf(call) };
    await call.willChange(request.owner.workspaceId, request.snapshotId);
    return this.register(await this.device.snapshots.importFrom(path, request, call.progress));
  }

  async collectGarbage(): Promise<{ freed_bytes: number; stored_bytes: number; quota_bytes: number }> {
    const { freedBytes } = await this.device.snapshots.collectGarbage();
    return { freed_bytes: freedBytes, ...(await this.usage()) };
  }

  private async fork(
    call: Call,
    row: Source,
    { snapshotId }: Snapshot,
    name: string | undefined,
  ): Promise<Restored> {
    await this.sessions.requireAllowed(call, row.privileges);
    const owner = ownerOf(call, row.workspace_id);
    const sessionId = sessionIdFrom(call.token);
    await call.willChange(row.workspace_id, sessionId, snapshotId);
    const forked = await this.device.snapshots.fork(
      snapshotId,
      sessionId,
      owner,
      call.progress,
      name ?? forkName(row.session_name, sessionId),
    );
    await this.sessions.register(forked.session).catch(async (error: unknown) => {
      // Without a row, the fork would run on where nobody can see or stop it.
      if (asRefusal(error).code === "resource_exhausted") await this.device.removeSession(sessionId);
      throw error;
    });
    return forked;
  }

  private async rollBack(
    call: Call,
    snapshot: Snapshot,
    input: Input,
  ): Promise<Restored & { undo: Snapshot | undefined }> {
    const sessionId = input.session_id ?? snapshot.sessionId;
    if (!sessionId || (!input.session_id && !(await this.sessions.visible(call, sessionId)))) {
      throw new Refusal(
        "not_found",
        "That snapshot's session does not exist here.",
        "Restore it without replace, into a new session.",
      );
    }
    const session = await this.sessions.use(call, sessionId);
    if ((await this.device.readSession(sessionId))?.family !== snapshot.setup.family) {
      throw ofAnotherSession(
        snapshot.snapshotId,
        "A roll-back takes a snapshot of the session, or of one related to it by forks. Restore this one without replace.",
      );
    }
    await call.willChange(call.workspaceId, sessionId, snapshot.snapshotId);
    await this.index.deleteExpired();
    const undoId = undoIdFrom(call.token);
    const request = {
      undo: {
        snapshotId: undoId,
        label: `before the roll-back to ${snapshot.snapshotId}`,
        owner: ownerOf(call, session.workspace_id),
      },
      by: this.sessions.actorOf(call, session),
    };
    // The undo snapshot must be found even when its row cannot be written now: the next use of its id adds the
    // row.
    const findUndo = async () => {
      await this.index.lookFor(undoId).catch(() => {});
      return this.device.snapshots.read(undoId);
    };
    try {
      const restored = await this.device.snapshots.rollBack(
        snapshot.snapshotId,
        sessionId,
        call.progress,
        request,
      );
      return { ...restored, undo: await findUndo() };
    } catch (error) {
      if (!(error instanceof Refusal) || !(await findUndo().catch(() => undefined))) throw error;
      const remedy = `${error.remedy} The snapshot ${undoId} holds the session as it was, for ${UNDO_HOURS} hours.`;
      throw new Refusal(error.code, error.message, remedy, error.details);
    }
  }

  /**
   * Deletes a stopped session's undo snapshots with its last other one, since no list would show that they take
   * disk.
   */
  private async deleteLoneUndos(call: Call, sessionId: string): Promise<void> {
    const rows = await this.index.store.ofSession(sessionId, call.readableWorkspaceIds);
    const ids = rows.map((row) => row.snapshot_id);
    const areLone = ids.length > 0 && ids.every(isUndoId) && !(await this.device.sessionStatus(sessionId));
    if (areLone) await this.index.delete(ids);
  }

  private async register(snapshot: Snapshot): Promise<Returned<typeof saved>> {
    await this.index.add(snapshot);
    const skipped_files = fitting(snapshot.skipped_files, REPLY_CHARACTERS / 4);
    const moreFiles =
      skipped_files.length < snapshot.skipped_files.length
        ? "More files were skipped than are named."
        : undefined;
    return {
      snapshot_id: snapshot.snapshotId,
      session_id: snapshot.sessionId,
      label: snapshot.label,
      created_at: snapshot.createdAt,
      files: snapshot.files,
      bytes: snapshot.bytes,
      // A team's member gets the whole size, since what the store had already would tell of other workspaces.
      added_bytes: this.settings.team ? snapshot.bytes : snapshot.addedBytes,
      skipped_files,
      ...namesThatFit(snapshot, snapshot.note, moreFiles),
    };
  }

  private async usage(): Promise<{ stored_bytes: number; quota_bytes: number }> {
    const { storedBytes, quotaBytes } = await this.device.snapshots.usage();
    return { stored_bytes: storedBytes, quota_bytes: quotaBytes };
  }

  /** A team's member gets only their own workspaces' use, since the store's total would tell of the others. */
  private async usageOf(call: Call): Promise<{ stored_bytes: number; quota_bytes: number }> {
    const stored_bytes = await this.index.store.bytesIn(call.readableWorkspaceIds);
    return { stored_bytes, quota_bytes: this.settings.snapshotsMb * MB };
  }

  private async isDamaged(snapshotId: string): Promise<boolean> {
    if (await this.index.store.has(snapshotId)) return false;
    return this.device.snapshots.read(snapshotId).then(
      () => false,
      () => true,
    );
  }

  private async visible(call: Call, snapshotId: string): Promise<SnapshotRow | undefined> {
    const find = () => this.index.store.find(snapshotId, call.readableWorkspaceIds);
    return (await find()) ?? this.index.lookFor(snapshotId).then(find);
  }

  private async find(call: Call, snapshotId: string): Promise<SnapshotRow> {
    refuseWayBack(snapshotId);
    const row = await this.visible(call, snapshotId);
    if (!row) throw (!this.settings.team && this.index.damaged.get(snapshotId)) || noSuchSnapshot(snapshotId);
    if (isUndoId(snapshotId) && row.created_at < undoExpiry(Date.now())) {
      throw new Refusal(
        "not_found",
        `The undo snapshot ${snapshotId} has expired: it lasts ${UNDO_HOURS} hours.`,
        'Restore a saved snapshot instead. session_snapshot with action "list" shows them.',
      );
    }
    return row;
  }
}

function required(input: Input, name: "session_id" | "snapshot_id"): string {
  const value = input[name];
  if (value) return value;
  const source = name === "session_id" ? "session_list" : 'action "list"';
  const or = input.action === "restore" ? " or before_run" : "";
  throw new Refusal("validation", `${input.action} needs ${name}${or}.`, `Pass it; ${source} shows the ids.`);
}

function refuseWayBack(id: string): void {
  if (!isWayBackId(id)) return;
  throw new Refusal(
    "validation",
    `The way back from an undo can only be restored. It goes by itself after ${UNDO_HOURS} hours, or with its session.`,
    "To export or keep that state, restore it without replace, and save the new session.",
  );
}

function ofAnotherSession(snapshotId: string, remedy: string): Refusal {
  return new Refusal("conflict", `${snapshotId} is a snapshot of another session.`, remedy);
}

/** What a roll-back has discarded for good. */
function gapsIn(undo: Undone["wayBack"]): string | undefined {
  if (!undo) return "This roll-back has no undo snapshot.";
  const names = [
    ...undo.skipped_variables.map(({ name }) => name),
    ...undo.skipped_files.map(({ path }) => path),
  ];
  const lacks =
    names.length > 0 && `An undo would not bring back: ${shorten(names.join(", "), NAMES_SHOWN)}.`;
  return [lacks, undo.note && `About the undo snapshot: ${undo.note}`].filter(Boolean).join(" ");
}

function namesThatFit(
  all: VariableNames,
  ...notes: (string | undefined)[]
): VariableNames & { note?: string } {
  const variables = fitting(all.variables, REPLY_CHARACTERS / 4);
  const skipped_variables = fitting(all.skipped_variables, REPLY_CHARACTERS / 3);
  const isCut =
    variables.length < all.variables.length || skipped_variables.length < all.skipped_variables.length;
  const counts =
    isCut &&
    `The lists are cut: ${all.variables.length} variables were kept, and ${all.skipped_variables.length} skipped.`;
  return { variables, skipped_variables, note: sentences(...notes, counts) };
}
