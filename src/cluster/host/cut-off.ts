import { sql } from "kysely";
import { NOW_MS } from "../../infra/db/dialect.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { Wire } from "../wire/connection.ts";
import type { Capacity } from "./capacity.ts";
import type { LeaseTerms } from "./lease.ts";
import type { DeviceLog } from "./log.ts";
import type { Departure, Mover } from "./mover.ts";

const PATIENCE_IN_LEASES = 2;

/** A device that nobody can call still renews its lease, so it has to give its sessions up by itself. */
export class CutOffWatch {
  /** Since when other devices have reached NATS, and this one has not. */
  private aloneSince: number | undefined;
  private moving: Promise<void> | undefined;

  constructor(
    private readonly db: Database,
    private readonly wire: Wire,
    private readonly device: LeaseTerms,
    private readonly parts: { capacity: Capacity; mover: Mover; log: DeviceLog; drainMs: number },
  ) {}

  async look(): Promise<void> {
    const { capacity, mover, log, drainMs } = this.parts;
    const isOff = await this.wire.check().then(
      () => false,
      () => true,
    );
    if (isOff !== capacity.isOffNats) log.warn({}, isOff ? "NATS cannot be reached" : "NATS is back");
    capacity.isOffNats = isOff;
    this.aloneSince =
      isOff && (await this.isAnotherServing()) ? (this.aloneSince ?? performance.now()) : undefined;
    if (!this.isOverdue() || capacity.isDraining) return;
    const departure: Departure = {
      because: "its device was cut off from NATS",
      patienceMs: drainMs,
      isStillWanted: () => this.isOverdue() && !capacity.isDraining,
    };
    this.moving ??= mover.moveAll(departure).finally(() => {
      this.moving = undefined;
    });
  }

  private isOverdue(): boolean {
    const patienceMs = PATIENCE_IN_LEASES * this.device.spanMs;
    return this.aloneSince !== undefined && performance.now() - this.aloneSince > patienceMs;
  }

  /** When NATS itself is down, every device says so, and moving would only end the sessions' processes. */
  private async isAnotherServing(): Promise<boolean> {
    const other = await this.db
      .selectFrom("devices")
      .select("device_id")
      .where("device_id", "!=", this.device.deviceId)
      .where("draining", "=", 0)
      .where("lease_until_ms", ">", NOW_MS)
      .where(sql<boolean>`status::json ->> 'refusal' is null`)
      .executeTakeFirst();
    return other !== undefined;
  }
}
