import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "kysely";
import { NOW_MS } from "../../infra/db/dialect.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { DeviceStatus } from "../format.ts";
import { leaseClockMs, writeLease } from "../supervisor/pause.ts";
import { NotOwner } from "../wire/outcome.ts";
import { causeOf, type DeviceLog } from "./log.ts";

const RENEWALS_PER_SPAN = 6;
// A supervisor looks at the lease four times a second, and must have paused before the database lets go.
const MARGIN_MS = 350;
const RETURN_WAIT_MS = 1500;
const LOOK_EVERY_MS = 25;

export interface LeaseTerms {
  deviceId: string;
  name: string;
  home: string;
  spanMs: number;
}

export interface LeaseEvents {
  status(): DeviceStatus;
  /** Called when the lease is back, since sessions may have moved meanwhile. No supervisor goes on before it returns. */
  afterLapse(): Promise<void>;
  onDrainAsked(): void;
}

/** The device's right to its sessions. The lease ends here a little before it ends in the database. */
export class Lease {
  private untilMs = 0;
  private renewedAt = 0;
  private steadySince = Number.POSITIVE_INFINITY;
  private isFailing = false;
  private renewing: Promise<void> | undefined;
  private isEnded = false;

  constructor(
    private readonly db: Database,
    readonly terms: LeaseTerms,
    private readonly log: DeviceLog,
  ) {}

  /** How long ago the lease ran out, or 0 while it holds. */
  get lapsedMs(): number {
    return Math.max(0, leaseClockMs() - this.untilMs);
  }

  /** For how long the database has answered without a break. Any other device could have renewed its lease in that time. */
  get steadyMs(): number {
    return this.lapsedMs > 0 ? 0 : Math.max(0, this.renewedAt - this.steadySince);
  }

  async require(): Promise<void> {
    for (let waited = 0; this.lapsedMs > 0; waited += LOOK_EVERY_MS) {
      if (waited > RETURN_WAIT_MS) throw this.lapsed();
      await sleep(LOOK_EVERY_MS);
    }
  }

  lapsed(): NotOwner {
    return new NotOwner(`The device ${this.terms.name} cannot renew its lease in PostgreSQL.`);
  }

  async begin(events: LeaseEvents): Promise<void> {
    const { deviceId: device_id, name, spanMs: lease_ms } = this.terms;
    const fresh = { name, lease_ms, draining: 0, status: JSON.stringify(events.status()) } as const;
    await this.db
      .insertInto("devices")
      .values({ device_id, ...fresh, lease_until_ms: 0, first_seen_at: new Date().toISOString() })
      .onConflict((row) => row.column("device_id").doUpdateSet(fresh))
      .execute();
    await this.renew(events);
    void this.keepRenewing(events);
  }

  async markDraining(): Promise<void> {
    await this.update({ draining: 1 });
  }

  /** Gives the lease up, once the device has no sessions left. */
  async end(): Promise<void> {
    this.isEnded = true;
    await this.renewing;
    await this.update({ lease_until_ms: NOW_MS });
  }

  private async keepRenewing(events: LeaseEvents): Promise<void> {
    for (;;) {
      await sleep(this.terms.spanMs / RENEWALS_PER_SPAN);
      if (this.isEnded) return;
      this.renewing = this.renew(events).catch((error: unknown) => {
        if (!this.isFailing) this.log.warn(causeOf(error, this.log), "the lease cannot be renewed");
        this.isFailing = true;
      });
      await this.renewing;
    }
  }

  private async renew(events: LeaseEvents): Promise<void> {
    const { spanMs, home } = this.terms;
    const askedAt = leaseClockMs();
    const row = await this.update({
      lease_until_ms: sql<number>`${NOW_MS} + ${spanMs}`,
      status: JSON.stringify(events.status()),
    });
    if (!row) throw new Error("this device's row was deleted");
    const now = leaseClockMs();
    if (this.isFailing || now - this.renewedAt > spanMs / 2) this.steadySince = now;
    this.renewedAt = now;
    if (now >= this.untilMs) {
      await events.afterLapse();
      if (this.untilMs > 0) this.log.warn({ lapsed_ms: Math.round(now - this.untilMs) }, "the lease is back");
    }
    const untilMs = askedAt + spanMs - MARGIN_MS;
    writeLease(home, untilMs);
    this.untilMs = untilMs;
    this.isFailing = false;
    if (row.draining) events.onDrainAsked();
  }

  private update(values: { lease_until_ms?: typeof NOW_MS; status?: string; draining?: 1 }) {
    return this.db
      .updateTable("devices")
      .set(values)
      .where("device_id", "=", this.terms.deviceId)
      .returning("draining")
      .executeTakeFirst();
  }
}
