import { setImmediate } from "node:timers/promises";
import type { Call } from "../../core/call.ts";
import { LOCAL_NAME } from "../../core/call.ts";
import { newToken } from "../../core/ids.ts";
import { shorten } from "../../core/text.ts";
import type { Database, Schema } from "../../infra/db/schema.ts";
import { mask } from "../../infra/secrets/screen.ts";

const LOOK_FOR_TEAM_EVERY_MS = 1000;
const LONGEST_TEXT = 300; // @limit auditCharacters
const MOST_AT_ONCE = 500;

type Row = Schema["audit"];

export interface AuditEvent {
  workspaceId: string;
  personId: string;
  via: Call["via"];
  action: string;
  /** The id of the thing that was acted on. */
  subject: string;
  /** A path, a package or another id. Never code or a prompt. */
  detail?: string | undefined;
}

/** The audit trail: who did what. Each entry is written before its effect, so no crash leaves an effect without one. */
export class Audit {
  private batch: { rows: Row[]; written: Promise<unknown> } | undefined;
  private count = 0;
  private lookedAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly db: Database,
    private hasTeam: boolean,
  ) {}

  /** A home that only its own person uses keeps no trail, and its calls pay for none. */
  async record(event: AuditEvent): Promise<void> {
    if (!this.hasTeam && performance.now() - this.lookedAt > LOOK_FOR_TEAM_EVERY_MS) {
      this.hasTeam = (await this.db.selectFrom("members").select("person_id").limit(1).execute()).length > 0;
      this.lookedAt = performance.now();
    }
    if (this.hasTeam) await this.append(event);
  }

  /** Calls that arrive together share one insert. */
  private async append(event: AuditEvent): Promise<void> {
    if (!this.batch || this.batch.rows.length >= MOST_AT_ONCE) {
      const rows: Row[] = [];
      this.batch = { rows, written: setImmediate().then(() => this.write(rows)) };
    }
    this.batch.rows.push(rowOf(event, this.count++));
    await this.batch.written;
  }

  private write(rows: Row[]): Promise<unknown> {
    if (this.batch?.rows === rows) this.batch = undefined;
    return this.db.insertInto("audit").values(rows).execute();
  }
}

/** Records the operator's changes to who may do what. The entries commit or fail with the transaction. */
export async function auditAccess(
  tx: Database,
  workspaceIds: Iterable<string>,
  what: Pick<AuditEvent, "action" | "subject" | "detail">,
): Promise<void> {
  const { person_id: personId } = await tx
    .selectFrom("people")
    .select("person_id")
    .where("name", "=", LOCAL_NAME)
    .executeTakeFirstOrThrow();
  const rows = [...workspaceIds].map((workspaceId, place) =>
    rowOf({ ...what, workspaceId, personId, via: "command" }, place),
  );
  if (rows.length > 0) await tx.insertInto("audit").values(rows).execute();
}

/** `place` keeps the entries of one millisecond in order. */
function rowOf({ workspaceId, personId, via, action, subject, detail }: AuditEvent, place: number): Row {
  return {
    entry_id: `aud_${place.toString(32).padStart(8, "0")}${newToken()}`,
    workspace_id: workspaceId,
    person_id: personId,
    at: new Date().toISOString(),
    action,
    subject: shorten(subject, LONGEST_TEXT),
    via,
    detail: detail === undefined ? null : shorten(mask(detail), LONGEST_TEXT),
  };
}
