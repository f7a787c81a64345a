import { setTimeout as sleep } from "node:timers/promises";
import { AFTER_FAILURE_MS, type Call } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { newToken, sha256 } from "../../core/ids.ts";
import { quote } from "../../core/text.ts";
import { within } from "../../core/timing.ts";
import type { Result } from "../../core/tool.ts";
import { isPostgres } from "../../infra/db/dialect.ts";
import { exclusively } from "../../infra/db/exclusively.ts";
import type { Database, Schema } from "../../infra/db/schema.ts";
import type { Clock } from "../../infra/home/clock.ts";

const KEPT_MS = 48 * 3600 * 1000;
const DROP_EVERY_MS = 60_000;
const HEARTBEAT_MS = 500;
const PRESUMED_DEAD_MS = 3000;
const POLL_MS = 20;

type Row = Schema["idempotency_keys"];
type Identity = Pick<Row, "person_id" | "tool" | "key">;

export interface KeyedRequest {
  tool: string;
  key: string;
  /** The arguments, after coercion and defaults. */
  input: Record<string, unknown>;
  /** Whether a second caller does the work alongside the first, and does not wait for it. */
  mayJoin: boolean;
  /** The workspaces that the call has changed. */
  changed(): string[];
}

/**
 * A key is recorded with the token of the ids that it will create, before any effect. Whoever takes
 * over from a dead caller gets the same token, and so completes those ids instead of making others.
 */
export class IdempotencyKeys {
  private droppedAt = 0;

  constructor(
    private readonly db: Database,
    private readonly clock: Clock,
  ) {}

  async once(
    call: Call,
    request: KeyedRequest,
    perform: (call: Call) => Promise<Result>,
  ): Promise<{ result: Result; replayed: boolean }> {
    const identity = { person_id: call.caller.personId, tool: request.tool, key: request.key };
    const row = await this.claimOrAwait(call, identity, hashOfInput(request.input), request.mayJoin);
    if (row.result !== null) return { result: JSON.parse(row.result), replayed: true };

    const beat = () => this.update(identity, { heartbeat: newToken() }).catch(() => {});
    const heartbeat = setInterval(beat, HEARTBEAT_MS);
    try {
      const result = await perform(completing(call, row));
      const changed = request.changed();
      await this.update(identity, {
        state: "done",
        result: JSON.stringify(result),
        workspace_ids: JSON.stringify(changed.length > 0 ? changed : call.readableWorkspaceIds),
      });
      return { result, replayed: false };
    } catch (error) {
      await within(AFTER_FAILURE_MS, this.update(identity, { state: "refused" }));
      throw error;
    } finally {
      clearInterval(heartbeat);
    }
  }

  /** Returns the key's row once the work is this caller's to do, or the row has a result. */
  private async claimOrAwait(call: Call, identity: Identity, hash: string, mayJoin: boolean): Promise<Row> {
    let seen = { heartbeat: "", since: 0 };
    for (;;) {
      const deadHeartbeat = performance.now() - seen.since > PRESUMED_DEAD_MS ? seen.heartbeat : "";
      const { row, claimed } = await this.tryClaim(call, identity, hash, deadHeartbeat);
      if (row.arguments_hash !== hash || !maySee(call, row)) throw keyReused(identity);
      if (claimed || mayJoin || row.result !== null) return row;
      if (call.msLeft() <= 0) throw stillRunning(identity);
      if (row.heartbeat !== seen.heartbeat) seen = { heartbeat: row.heartbeat, since: performance.now() };
      await sleep(POLL_MS);
    }
  }

  private async tryClaim(
    call: Call,
    identity: Identity,
    hash: string,
    deadHeartbeat: string,
  ): Promise<{ row: Row; claimed: boolean }> {
    await this.dropExpired();
    return exclusively(this.db, `key ${JSON.stringify(identity)}`, async (tx) => {
      const known = await tx
        .selectFrom("idempotency_keys")
        .selectAll()
        .where((where) => where.and(identity))
        // The row is locked, since its holder may be alive after all, and storing the result.
        .$if(isPostgres(tx), (query) => query.forUpdate())
        .executeTakeFirst();
      const isAbandoned = known?.state === "running" && known.heartbeat === deadHeartbeat;
      if (known && known.state !== "refused" && !isAbandoned) return { row: known, claimed: false };
      const isRetry =
        known?.arguments_hash === hash && (isAbandoned || known.workspace_id === call.workspaceId);
      const row: Row = {
        ...identity,
        workspace_id: isRetry ? known.workspace_id : call.workspaceId,
        workspace_ids: JSON.stringify(call.readableWorkspaceIds),
        arguments_hash: hash,
        token: isRetry ? known.token : call.token,
        state: "running",
        heartbeat: newToken(),
        result: null,
        updated_at: this.clock.latest(),
      };
      await tx
        .insertInto("idempotency_keys")
        .values(row)
        .onConflict((clash) => clash.columns(["person_id", "tool", "key"]).doUpdateSet(row))
        .execute();
      return { row, claimed: true };
    });
  }

  private async dropExpired(): Promise<void> {
    if (Math.abs(Date.now() - this.droppedAt) < DROP_EVERY_MS) return;
    this.droppedAt = Date.now();
    const expiry = new Date(this.clock.earliest() - KEPT_MS).toISOString();
    await this.db.deleteFrom("idempotency_keys").where("updated_at", "<", expiry).execute();
  }

  private async update(identity: Identity, change: Partial<Row>): Promise<void> {
    await this.db
      .updateTable("idempotency_keys")
      .set({ ...change, updated_at: this.clock.latest() })
      .where((where) => where.and({ ...identity, state: "running" }))
      .execute();
  }
}

/** The conversation may have chosen another workspace since the attempt that this one completes. */
function completing(call: Call, { token, workspace_id }: Row): Call {
  return { ...call, token, writeWorkspaceId: () => call.writeWorkspaceId() && workspace_id };
}

/** A key is a person's, and another of their tokens may lack the workspaces that its result tells of. */
function maySee({ caller }: Call, row: Row): boolean {
  const needed: string[] = row.workspace_ids ? JSON.parse(row.workspace_ids) : [row.workspace_id];
  return needed.every((wanted) => caller.workspaces.some(({ id }) => id === wanted));
}

function hashOfInput(input: Record<string, unknown>): string {
  const entries = Object.entries(input).filter(([, value]) => value !== undefined);
  entries.sort(([a], [b]) => (a < b ? -1 : 1));
  return sha256(JSON.stringify(entries));
}

function keyReused({ tool, key }: Identity): Refusal {
  return new Refusal(
    "conflict",
    `The idempotency_key ${quote(key)} was already used for ${tool} with other arguments, or in another workspace.`,
    "Repeat the first call's arguments to get its result, or use a new key for a new request.",
  );
}

function stillRunning({ key }: Identity): Refusal {
  return new Refusal(
    "timeout",
    `The first call with the idempotency_key ${quote(key)} is still at work.`,
    "Repeat this call with the same key to get its result.",
  );
}
