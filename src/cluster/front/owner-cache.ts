/** After this a session may have hibernated, and should then wake wherever there is most room. */
const KEPT_MS = 60_000;

/** The device that last answered for each session. A wrong entry costs one more look, since devices check for themselves. */
export class OwnerCache {
  private recent = new Map<string, string>();
  private older = new Map<string, string>();
  private turnedAt = performance.now();

  get(sessionId: string): string | undefined {
    this.turn();
    return this.recent.get(sessionId) ?? this.older.get(sessionId);
  }

  set(sessionId: string, deviceId: string): void {
    this.turn();
    this.recent.set(sessionId, deviceId);
  }

  delete(sessionId: string): void {
    this.recent.delete(sessionId);
    this.older.delete(sessionId);
  }

  private turn(): void {
    const ageMs = performance.now() - this.turnedAt;
    if (ageMs < KEPT_MS / 2) return;
    this.older = ageMs < KEPT_MS ? this.recent : new Map();
    this.recent = new Map();
    this.turnedAt = performance.now();
  }
}
