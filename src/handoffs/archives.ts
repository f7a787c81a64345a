import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { type Call, confinedTo } from "../core/call.ts";
import { DRAFT_SUFFIX, syncPath } from "../core/durable.ts";
import { badArchive, messageOf, newerFormat, Refusal } from "../core/errors.ts";
import { newId, newToken, snapshotIdFrom } from "../core/ids.ts";
import type { Settings } from "../core/settings.ts";
import { MB } from "../core/text.ts";
import { durably } from "../db/durably.ts";
import type { Database } from "../db/schema.ts";
import type { Device } from "../device/device.ts";
import { ownerOf } from "../sessions/ownership.ts";
import { resumePhrase } from "./handoffs.ts";
import { HANDOFF_FORMAT, type HandoffRecord, handoffRecord } from "./record.ts";
import type { Resumes } from "./resumes.ts";
import { maskedThroughout, refuseSecrets } from "./screening.ts";
import type { SessionCopies } from "./session-copies.ts";
import type { HandoffStore } from "./store.ts";

export const RECORD_FILE = "handoff.json";
const SNAPSHOT_FILE = /^(ses_[0-9a-z]{16})\.tar$/;
const LARGEST_RECORD = 32 * MB;

declare module "../core/tool.ts" {
  interface Services {
    handoffArchives: HandoffArchives;
  }
}

/** A handoff as one tar file: its record first, then an exported snapshot for each session. */
export class HandoffArchives {
  constructor(
    private readonly db: Database,
    private readonly store: HandoffStore,
    private readonly resumes: Resumes,
    private readonly copies: SessionCopies,
    private readonly device: Device,
    private readonly settings: Settings,
  ) {}

  async exportTo(
    call: Call,
    handoffId: string,
    path: string,
  ): Promise<{ handoff_id: string; path: string; sessions: number }> {
    const { handoff, workspace_id } = await this.resumes.latestRevision(call, handoffId);
    await call.willChange(workspace_id, handoff.handoff_id);
    const draft = `${path}.${newToken()}${DRAFT_SUFFIX}`;
    return this.inScratch(async (folder) => {
      const files = [RECORD_FILE];
      writeFileSync(join(folder, RECORD_FILE), JSON.stringify({ ...handoff, snapshots: undefined }, null, 2));
      await this.copies.eachSnapshot(
        confinedTo(call, workspace_id),
        handoff,
        async (sessionId, snapshotId) => {
          await this.device.snapshots.exportTo(snapshotId, join(folder, `${sessionId}.tar`), call.progress);
          files.push(`${sessionId}.tar`);
        },
      );
      await (await import("tar")).create(
        { file: draft, cwd: folder, portable: true, strict: true, mode: 0o600 },
        files,
      );
      await syncPath(draft);
      await rename(draft, path);
      return { handoff_id: handoff.handoff_id, path, sessions: files.length - 1 };
    }).finally(() => rm(draft, { force: true }));
  }

  importFrom(
    call: Call,
    path: string,
  ): Promise<{ handoff_id: string; resume_phrase: string; sessions: number }> {
    return this.inScratch(async (folder) => {
      const sessionIds = await this.unpack(path, folder);
      const handoff = readRecord(join(folder, RECORD_FILE));
      const { handoff_id, handoff_prompt, summary_title, rules, awaiting_user } = handoff;
      refuseSecrets({ handoff_prompt, summary_title, rules, awaiting_user });
      if (!sessionIds.every((id) => handoff.observed.sessions.some(({ session_id }) => session_id === id)))
        throw badArchive("it holds a session that its handoff does not name");
      if (await this.store.has(handoff_id))
        throw new Refusal(
          "conflict",
          `The handoff ${handoff_id} is here already.`,
          `In a new chat, say: ${resumePhrase(handoff_id)}`,
        );
      await call.willChange(call.writeWorkspaceId(), handoff_id);
      const snapshots: Record<string, string> = {};
      try {
        for (const sessionId of sessionIds) {
          const request = { snapshotId: snapshotIdFrom(newToken()), label: null, owner: ownerOf(call) };
          snapshots[sessionId] = (
            await this.device.snapshots.importFrom(join(folder, `${sessionId}.tar`), request, call.progress)
          ).snapshotId;
        }
        const { project } = this.settings;
        const worktree = project && ((await this.device.git.worktreeOf(project)) ?? project);
        const row = {
          workspace_id: call.writeWorkspaceId(),
          person_id: call.caller.personId,
          conversation_id: null,
          action_id: newId("act"),
          worktree,
          revises: null,
        };
        await durably(this.db, (tx) => this.store.add(tx, row, { ...handoff, snapshots }));
      } catch (error) {
        await this.device.snapshots.delete(Object.values(snapshots));
        throw error;
      }
      return { handoff_id, resume_phrase: resumePhrase(handoff_id), sessions: sessionIds.length };
    });
  }

  /** Only plain files with the names that an export gives are ever written. Returns the sessions. */
  private async unpack(file: string, cwd: string): Promise<string[]> {
    const sessionIds = new Set<string>();
    let room = this.settings.snapshotsMb * MB;
    let fault: string | undefined;
    const filter = (name: string, entry: { size: number; type?: string }) => {
      const sessionId = SNAPSHOT_FILE.exec(name)?.[1];
      room -= entry.size;
      if (entry.type !== "File" || (!sessionId && name !== RECORD_FILE))
        fault ??= "it holds an entry that no handoff has";
      if (room < 0 || (!sessionId && entry.size > LARGEST_RECORD))
        fault ??= "it is larger than SESSIONWELL_SNAPSHOTS_MB allows";
      if (sessionId) sessionIds.add(sessionId);
      return fault === undefined;
    };
    await (await import("tar"))
      .extract({ file, cwd, filter, strict: true, preserveOwner: false })
      .catch((error) => {
        fault ??= messageOf(error);
      });
    if (fault) throw badArchive(fault);
    return [...sessionIds];
  }

  private async inScratch<T>(work: (folder: string) => Promise<T>): Promise<T> {
    // The pid tells `gc` whether the folder is still in use.
    const folder = mkdtempSync(join(this.settings.home, `handoff-${process.pid}-`));
    return work(folder).finally(() => rm(folder, { recursive: true, force: true }));
  }
}

function readRecord(path: string): HandoffRecord {
  let json: { format?: unknown } | null;
  try {
    json = JSON.parse(readFileSync(path, "utf8"));
  } catch {
    throw badArchive(`it has no readable ${RECORD_FILE}`);
  }
  if (Number(json?.format) > HANDOFF_FORMAT) throw newerFormat("The archive", json?.format, HANDOFF_FORMAT);
  const parsed = handoffRecord.safeParse(json);
  if (!parsed.success) throw badArchive(`its ${RECORD_FILE} is not a handoff's`);
  // The server that wrote it may have known fewer kinds of secret.
  const { observed, warnings, not_checked, tree } = parsed.data;
  return { ...parsed.data, ...maskedThroughout({ observed, warnings, not_checked, tree }) };
}
