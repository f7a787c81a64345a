import { randomFillSync } from "node:crypto";

// Crockford's base 32: no letters that a model or a person could misread.
const ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz";
const TOKEN_LENGTH = 16;

/** 80 random bits. */
export function newToken(): string {
  let token = "";
  for (const byte of randomFillSync(Buffer.allocUnsafe(TOKEN_LENGTH))) token += ALPHABET[byte % 32];
  return token;
}

export function newId(kind: "conv" | "ws" | "person"): string {
  return `${kind}_${newToken()}`;
}

export function sessionIdFrom(token: string): string {
  return `ses_${token}`;
}

export function isSessionId(text: string): boolean {
  return /^ses_[0-9a-z]{16}$/.test(text);
}

/** A run's id holds its session's, so finding a run needs no index and a run writes no row. */
export function runIdFrom(sessionId: string, token: string): string {
  return `run_${sessionId.slice("ses_".length)}${token}`;
}

export function sessionOfRun(runId: string): string | undefined {
  const token = /^run_([0-9a-z]{16})[0-9a-z]{16}$/.exec(runId)?.[1];
  return token && sessionIdFrom(token);
}
