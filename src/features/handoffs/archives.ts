import { mkdtempSync, writeFileSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { type Call, confinedTo } from "../../core/call.ts";
import { withChecksum } from "../../core/damage.ts";
import { DRAFT_SUFFIX, syncPath } from "../../core/durable.ts";
import { Refusal } from "../../core/errors.ts";
import { newId, newToken, snapshotIdFrom } from "../../core/ids.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { MB } from "../../core/text.ts";
import type { Device } from "../../device/device.ts";
import type { ExportTarget } from "../../device/snapshot-device.ts";
import { durably } from "../../infra/db/records/checks.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { Clock } from "../../infra/home/clock.ts";
import { ownerOf } from "../sessions/ownership.ts";
import { RECORD_FILE, readHandoffArchive } from "./archive-reader.ts";
import { resumePhrase } from "./handoffs.ts";
import type { Resumes } from "./resumes.ts";
import { refuseSecrets } from "./screening.ts";
import type { SessionCopies } from "./session-copies.ts";
import type { HandoffStore } from "./store.ts";

declare module "../../core/tool.ts" {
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
    private readonly clock: Clock,
  ) {}

  async exportTo(
    call: Call,
    handoffId: string,
    { path, withSecrets }: ExportTarget,
  ): Promise<{ handoff_id: string; path: string; sessions: number }> {
    const { handoff, workspace_id } = await this.resumes.latestRevision(
      call,
      handoffId,
      await this.store.check(),
    );
    await call.willChange(workspace_id, handoff.handoff_id);
    const draft = `${path}.${newToken()}${DRAFT_SUFFIX}`;
    return this.inScratch(async (folder) => {
      const files = [RECORD_FILE];
      await this.copies.eachSnapshot(
        confinedTo(call, workspace_id),
        handoff,
        async (sessionId, snapshotId) => {
          await this.device.snapshots.exportTo(
            snapshotId,
            { path: join(folder, `${sessionId}.tar`), withSecrets },
            call.progress,
          );
          files.push(`${sessionId}.tar`);
        },
      );
      const record = { ...handoff, snapshots: undefined, archived_sessions: files.length - 1 };
      writeFileSync(join(folder, RECORD_FILE), withChecksum(record, 2));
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
      const { handoff, sessionIds } = await readHandoffArchive(path, folder, this.settings.snapshotsMb * MB);
      const { handoff_id, handoff_prompt, summary_title, rules, awaiting_user } = handoff;
      refuseSecrets({ handoff_prompt, summary_title, rules, awaiting_user });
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
        await durably(this.db, (tx) =>
          this.store.add(tx, row, { ...handoff, snapshots }, this.clock.latest()),
        );
      } catch (error) {
        await this.device.snapshots.delete(Object.values(snapshots));
        throw error;
      }
      return { handoff_id, resume_phrase: resumePhrase(handoff_id), sessions: sessionIds.length };
    });
  }

  private async inScratch<T>(work: (folder: string) => Promise<T>): Promise<T> {
    // The pid tells `gc` whether the folder is still in use.
    const folder = mkdtempSync(join(this.settings.home, `handoff-${process.pid}-`));
    return work(folder).finally(() => rm(folder, { recursive: true, force: true }));
  }
}
