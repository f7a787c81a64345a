import type { Call } from "../../core/call.ts";
import { unlessDiskFull } from "../../core/errors.ts";
import type { Parsed, Returned } from "../../core/tool.ts";
import type { Device } from "../../device/device.ts";
import type { SessionDisk } from "../../device/storage-device.ts";
import { checkAllRecords, durably, requireWhole } from "../../infra/db/records/checks.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { Clock } from "../../infra/home/clock.ts";
import type { HookFiles } from "../conversations/hook-files.ts";
import { listed } from "../handoffs/listing.ts";
import { HandoffStore, type StoredHandoff } from "../handoffs/store.ts";
import { type Sessions, throwAwayExpiry } from "../sessions/sessions.ts";
import { type SessionRow, SessionStore } from "../sessions/store.ts";
import { oldConversations, removeConversations, removeHandoffs, sortHandoffs } from "./old-records.ts";
import type { previewed, Selection, StoredSession, tidied, tidyInput, usage } from "./tools.ts";

type Preview = Returned<typeof previewed>;
type SessionUse = Omit<StoredSession, keyof SessionDisk | "bytes">;

const NOTHING = { sessions: [], handoffs: [], conversations: 0 };

declare module "../../core/tool.ts" {
  interface Services {
    storage: Storage;
  }
}

/** Measures the home, and removes what has gone unused. It never removes a snapshot that someone saved. */
export class Storage {
  private readonly store: SessionStore;

  constructor(
    private readonly db: Database,
    private readonly sessions: Sessions,
    private readonly device: Device,
    private readonly hookFiles: HookFiles,
    private readonly clock: Clock,
  ) {
    this.store = new SessionStore(db);
  }

  async usage(call: Call): Promise<Returned<typeof usage>> {
    const { kinds, sessions: disks } = await this.device.storage.usage();
    const sessions: StoredSession[] = [];
    for (const row of await this.store.all(call.readableWorkspaceIds)) {
      const [use, disk] = [await this.useOf(row), disks[row.session_id]];
      if (use && disk) sessions.push(withDisk(use, disk));
    }
    sessions.sort((one, other) => other.bytes - one.bytes);
    return { total_bytes: sum(Object.values(kinds)), kinds, sessions, ...(await this.snapshotUsage()) };
  }

  async preview(call: Call, before: string | undefined): Promise<Preview> {
    const leftovers = await this.device.storage.leftovers();
    if (!before) return { would_remove: { ...NOTHING, leftovers }, spared: [] };
    await this.requireWholeHandoffs();
    const { old, kept } = await sortHandoffs(this.db, call, before, () => true);
    const sessions: StoredSession[] = [];
    const spared: Preview["spared"] = [];
    for (const row of await this.store.all(call.readableWorkspaceIds)) {
      const use = await this.useOf(row);
      if (!use || use.last_used_at >= cutOffFor(row, before)) continue;
      const reason = await this.reasonToSpare(use, kept);
      if (reason) spared.push({ session_id: row.session_id, reason });
      else sessions.push(withDisk(use, await this.device.storage.sessionDisk(row.session_id)));
    }
    const going = new Set([...sessions.map((one) => one.session_id), ...old.map((one) => one.handoff_id)]);
    const conversations = (await oldConversations(this.db, call, before, going)).length;
    return { would_remove: { sessions, handoffs: old.map(listed), conversations, leftovers }, spared };
  }

  async tidy(call: Call, input: Parsed<typeof tidyInput>): Promise<Returned<typeof tidied>> {
    const { before, session_ids, handoff_ids } = input;
    await unlessDiskFull(checkAllRecords(this.db));
    if (before) await this.requireWholeHandoffs();
    // The snapshots are collected first: a damaged one refuses that, and a refusal must not hide what was
    // removed.
    const { freedBytes } = await this.device.snapshots.collectGarbage();
    const leftovers = await this.device.storage.removeLeftovers();
    this.hookFiles.prune(this.clock.earliest());
    const old = before ? await this.removeOld(call, before, session_ids, new Set(handoff_ids)) : NOTHING;
    const gone = new Set([
      ...old.sessions.map((one) => one.session_id),
      ...old.handoffs.map((one) => one.handoff_id),
    ]);
    return {
      freed_bytes: freedBytes + sum([...old.sessions, ...leftovers].map(({ bytes }) => bytes)),
      ...(await this.snapshotUsage()),
      removed: { ...old, leftovers },
      skipped: [...session_ids, ...handoff_ids].filter((id) => !gone.has(id)),
    };
  }

  /** A handoff that cannot be read may carry any session. */
  private async requireWholeHandoffs(): Promise<void> {
    requireWhole(await new HandoffStore(this.db).check(), "A handoff, and so which sessions it carries,");
  }

  /** Each thing is judged again just before it goes, since the person may have taken long to answer. */
  private async removeOld(
    call: Call,
    before: string,
    sessionIds: string[],
    handoffIds: Set<string>,
  ): Promise<Omit<Selection, "leftovers">> {
    const { old: announced } = await sortHandoffs(this.db, call, before, (one) =>
      handoffIds.has(one.handoff_id),
    );
    await Promise.all(announced.map((one) => call.willChange(one.workspace_id, one.handoff_id, "by gc")));
    const doomed = new Set(announced.map((one) => one.handoff_id));
    const { old, kept } = await durably(this.db, async (tx) => {
      const sorted = await sortHandoffs(tx, call, before, (one) => doomed.has(one.handoff_id));
      await removeHandoffs(tx, sorted.old);
      return sorted;
    });
    const sessions: StoredSession[] = [];
    for (const sessionId of sessionIds) {
      call.progress?.(`Removed ${sessions.length} of ${sessionIds.length} sessions`);
      const removed = await this.removeIfUnused(call, sessionId, before, kept);
      if (removed) sessions.push(removed);
    }
    const conversations = await durably(this.db, async (tx) => {
      const ids = await oldConversations(tx, call, before);
      await removeConversations(tx, ids);
      return ids.length;
    });
    return { sessions, handoffs: old.map(listed), conversations };
  }

  private async removeIfUnused(
    call: Call,
    sessionId: string,
    before: string,
    handoffs: StoredHandoff[],
  ): Promise<StoredSession | undefined> {
    const row = await this.store.find(sessionId, call.readableWorkspaceIds);
    if (!row) return undefined;
    const disk = await this.device.storage.sessionDisk(sessionId);
    const cutOff = cutOffFor(row, before);
    const use = await this.useOf(row);
    if (!use || use.last_used_at >= cutOff || (await this.reasonToSpare(use, handoffs))) return undefined;
    await call.willChange(row.workspace_id, sessionId, "by gc");
    // Nobody asked for these changes to go, so a session whose patch cannot be written stays.
    const kept = await this.sessions.keepChanges(row).catch(() => undefined);
    if (!kept) return undefined;
    // One statement decides between the removal and a call that arrives now.
    if (!(await this.store.removeIfUnusedSince(sessionId, cutOff))) return undefined;
    await this.sessions.remove(sessionId);
    return { ...withDisk(use, disk), ...kept };
  }

  private async reasonToSpare(
    { session_id, state }: SessionUse,
    handoffs: StoredHandoff[],
  ): Promise<string | undefined> {
    if (state !== "hibernated") return state === "busy" ? "it is busy" : "it is live";
    const carrier = handoffs.find(
      ({ claimedBy, revisedBy, handoff: { observed } }) =>
        !claimedBy &&
        !revisedBy &&
        [...observed.sessions, ...observed.running_runs].some((one) => one.session_id === session_id),
    );
    if (carrier) return `the handoff ${carrier.handoff_id} carries it`;
    return this.device.readSession(session_id).then(
      () => undefined,
      () => "its record is damaged, or from a newer version",
    );
  }

  private async useOf(row: SessionRow): Promise<SessionUse | undefined> {
    const { session_id, workspace_id, name } = row;
    const status = await this.device.sessionStatus(session_id);
    const workedAt = (await this.device.storage.lastWorkAt(session_id)) ?? "";
    const [, last_used_at = ""] = [workedAt, row.last_used_at].sort();
    return (
      status && {
        session_id,
        workspace_id,
        name,
        throw_away: row.throw_away === 1,
        state: status.state,
        last_used_at,
      }
    );
  }

  private async snapshotUsage(): Promise<{ stored_bytes: number; quota_bytes: number }> {
    const { storedBytes, quotaBytes } = await this.device.snapshots.usage();
    return { stored_bytes: storedBytes, quota_bytes: quotaBytes };
  }
}

function cutOffFor({ throw_away }: SessionRow, before: string): string {
  const expiry = throwAwayExpiry();
  return throw_away && expiry > before ? expiry : before;
}

function withDisk(use: SessionUse, disk: SessionDisk): StoredSession {
  return { ...use, bytes: sum(Object.values(disk)), ...disk };
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
