/** 80 random bits. They come from a UUID, since Node draws those in batches, which makes them the cheapest. */
export function newToken(): string {
  // node:crypto is loaded on first use: that takes a twentieth of a session's start, which needs no token.
  const uuid = process.getBuiltinModule("node:crypto").randomUUID();
  const base32 = (hex: string) => BigInt(`0x${hex}`).toString(32).padStart(8, "0");
  return base32(uuid.slice(0, 8) + uuid.slice(9, 11)) + base32(uuid.slice(-10));
}

export function newId(kind: "conv" | "ws" | "person" | "tok" | "hand" | "flow" | "act"): string {
  return `${kind}_${newToken()}`;
}

export function sessionIdFrom(token: string): string {
  return `ses_${token}`;
}

export function isSessionId(text: string): boolean {
  return /^ses_[0-9a-z]{16}$/.test(text);
}

export function snapshotIdFrom(token: string): string {
  return `snap_${token}`;
}

export function isSnapshotId(text: string): boolean {
  return /^snap_[0-9a-z]{16}$/.test(text);
}

/** No token has a "z", so the id alone tells an undo snapshot from one that was asked for. */
export const UNDO_PREFIX = "snap_z";

export function undoIdFrom(token: string): string {
  return UNDO_PREFIX + token.slice(1);
}

export function isUndoId(snapshotId: string): boolean {
  return snapshotId.startsWith(UNDO_PREFIX);
}

/** A run's id holds its session's, so finding a run needs no index and a run writes no row. */
export function runIdFrom(sessionId: string, token: string): string {
  return `run_${sessionId.slice("ses_".length)}${token}`;
}

export function sessionOfRun(runId: string): string | undefined {
  const token = /^run_([0-9a-z]{16})[0-9a-z]{16}$/.exec(runId)?.[1];
  return token && sessionIdFrom(token);
}

/** Names the undo point that holds what an undo has discarded. Like a run's id, it holds its session's. */
export function wayBackIdFrom(sessionId: string, token: string): string {
  return `undo_${sessionId.slice("ses_".length)}${token}`;
}

export function isWayBackId(text: string): boolean {
  return text.startsWith("undo_");
}

export function sessionOfWayBack(id: string): string | undefined {
  return isWayBackId(id) ? sessionOfRun(id.replace("undo_", "run_")) : undefined;
}

/** The SHA-256 of the data, in hex. */
export function sha256(data: Buffer | string): string {
  return process.getBuiltinModule("node:crypto").hash("sha256", data);
}
