import type { AccountStore, HeldRow } from "./store.ts";

/**
 * In a cluster, one person's hibernated sessions, of which there may be very many. Their disk is kept as
 * one sum, which is corrected as sessions wake and hibernate, and taken anew from the database now and then.
 */
export class HibernatedSessions {
  bytes = 0;
  private placed = new Set<string>();
  private summedAt = "";

  constructor(
    private readonly personId: string,
    private readonly store: AccountStore,
  ) {}

  isPlaced(sessionId: string): boolean {
    return this.placed.has(sessionId);
  }

  /** Gives the sessions that are on a device. */
  async update(sumsAnew: boolean): Promise<HeldRow[]> {
    const rows = await this.store.placedOf(this.personId);
    const before = this.placed;
    this.placed = new Set(rows.map((row) => row.session_id));
    if (sumsAnew) {
      this.summedAt = new Date().toISOString();
      this.bytes = await this.store.hibernatedBytes(this.personId);
      return rows;
    }
    for (const { session_id, created_at, disk_bytes } of rows)
      if (!before.has(session_id) && created_at < this.summedAt)
        this.bytes = Math.max(0, this.bytes - disk_bytes);
    const left = [...before].filter((sessionId) => !this.placed.has(sessionId));
    const leftBytes = left.length > 0 ? await this.store.hibernatedBytes(this.personId, left) : 0;
    this.bytes += leftBytes;
    return rows;
  }
}
