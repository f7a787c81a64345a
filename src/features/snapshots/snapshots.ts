import type { Call } from "../../core/call.ts";
import { Refusal, unlessDiskFull } from "../../core/errors.ts";
import { isUndoId, snapshotIdFrom } from "../../core/ids.ts";
import { keyAfter, rowsToFetch, toPage } from "../../core/paging.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { fitting, MB, REPLY_CHARACTERS, shorten } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import type { Device } from "../../device/device.ts";
import type { ExportTarget, Snapshot } from "../../device/snapshot-device.ts";
import { ageKey } from "../../infra/db/paging.ts";
import { ownerOf } from "../sessions/ownership.ts";
import type { Sessions } from "../sessions/sessions.ts";
import { refuseWayBack, SnapshotFinder } from "./finder.ts";
import { Restorer } from "./restore.ts";
import type { deleted, listed, restored, saved, tree } from "./shapes.ts";
import type { SnapshotIndex } from "./snapshot-index.ts";
import { treeOf } from "./tree.ts";
import { type Input, NAMES_SHOWN, namesThatFit, ofAnotherSession, required } from "./wording.ts";

declare module "../../core/tool.ts" {
  interface Services {
    snapshots: Snapshots;
  }
}

// After any other refusal, such as a timeout, a device may still be reading the snapshot.
const FORK_NEVER_BEGAN = ["permission_denied", "resource_exhausted", "validation"];

export class Snapshots {
  private readonly finder: SnapshotFinder;
  private readonly restorer: Restorer;

  constructor(
    private readonly index: SnapshotIndex,
    private readonly sessions: Sessions,
    private readonly device: Device,
    private readonly settings: Pick<Settings, "team" | "snapshotsMb">,
  ) {
    this.finder = new SnapshotFinder(index, settings);
    this.restorer = new Restorer(index, this.finder, sessions, device);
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
    if (input.name)
      throw new Refusal("validation", "save takes no name.", 'Pass it as label, or pass action "fork".');
    const session = await this.sessions.use(call, required(input, "session_id"));
    const request = {
      snapshotId: snapshotIdFrom(call.token),
      label: input.label ?? null,
      owner: ownerOf(call, session.workspace_id),
    };
    await call.willChange(session.workspace_id, request.snapshotId, session.session_id);
    await this.index.deleteExpired();
    const snapshot = await this.device.snapshots.save(session.session_id, request, call.progress);
    const result = await this.register(call, snapshot);
    await this.index.store.noteSaved(snapshot.snapshotId);
    await unlessDiskFull(this.index.store.steps.prune(session.workspace_id));
    return result;
  }

  /** Saves and restores in one call. The snapshot stays, as the point where the two sessions part. */
  async fork(call: Call, input: Input): Promise<Returned<typeof restored>> {
    if (input.replace)
      throw new Refusal("validation", "fork takes no replace.", 'Pass action "restore", or leave it out.');
    if (input.snapshot_id || input.before_run) return this.restore(call, input);
    const auditedAs = (action: "save" | "delete"): Call => ({
      ...call,
      willChange: (workspaceId, subject, detail) => call.willChange(workspaceId, subject, detail, action),
    });
    const label = input.label ?? input.name;
    const { snapshot_id, skipped_files } = await this.save(auditedAs("save"), {
      ...input,
      label,
      name: undefined,
    });
    try {
      return { ...(await this.restore(call, { ...input, snapshot_id })), skipped_files };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      // Left behind, the snapshot would take disk, and a retry with the same key would fork from its older state.
      const undone =
        FORK_NEVER_BEGAN.includes(error.code) &&
        (await this.delete(auditedAs("delete"), { ...input, snapshot_id }).catch(() => undefined));
      if (undone) throw error;
      const remedy = `${error.remedy} The session was saved as ${snapshot_id}, which you can restore or delete.`;
      throw new Refusal(error.code, error.message, remedy, error.details);
    }
  }

  restore(call: Call, input: Input): Promise<Returned<typeof restored>> {
    return this.restorer.restore(call, input);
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
    return { snapshots, next_cursor, ...usage, note: this.noteOnDamage() };
  }

  async tree(call: Call): Promise<Returned<typeof tree>> {
    await this.index.refresh();
    const { store } = this.index;
    const [rows, steps, sessions] = await Promise.all([
      store.oldestFirst(call.readableWorkspaceIds),
      store.steps.within(call.readableWorkspaceIds),
      this.sessions.all(call),
    ]);
    return { ...treeOf(rows, steps, sessions), note: this.noteOnDamage() };
  }

  private noteOnDamage(): string | undefined {
    // A team's members must not learn of a snapshot whose workspace is unknown.
    const damaged = this.settings.team ? [] : [...this.index.damaged.keys()];
    const note = `These snapshots are damaged, and cannot be listed: ${shorten(damaged.join(", "), NAMES_SHOWN)}.`;
    return damaged.length > 0 ? note : undefined;
  }

  async delete(call: Call, input: Input): Promise<Returned<typeof deleted>> {
    const snapshot_id = required(input, "snapshot_id");
    refuseWayBack(snapshot_id);
    const row = await this.finder.visible(call, snapshot_id);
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
    await call.willChange((await this.finder.find(call, snapshot_id)).workspace_id, snapshot_id);
    return {
      snapshot_id,
      path: target.path,
      ...(await this.device.snapshots.exportTo(snapshot_id, target, call.progress)),
    };
  }

  async importFrom(call: Call, path: string): Promise<Returned<typeof saved>> {
    const request = { snapshotId: snapshotIdFrom(call.token), label: null, owner: ownerOf(call) };
    await call.willChange(request.owner.workspaceId, request.snapshotId);
    return this.register(call, await this.device.snapshots.importFrom(path, request, call.progress));
  }

  async collectGarbage(): Promise<{ freed_bytes: number; stored_bytes: number; quota_bytes: number }> {
    const { freedBytes } = await this.device.snapshots.collectGarbage();
    return { freed_bytes: freedBytes, ...(await this.usage()) };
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

  private async register(call: Call, snapshot: Snapshot): Promise<Returned<typeof saved>> {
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
      ...namesThatFit(call, snapshot, snapshot.note, moreFiles),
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
}
