import { randomBytes } from "node:crypto";
import { sha256 } from "../../core/ids.ts";

export const LINK_LASTS_MINUTES = 10;

/**
 * Trades a link's code, once, for a token. A cookie would not do, since a browser sends it to every other port of
 * this machine. Only hashes are looked up, so that timing tells nothing.
 */
export class PageAccess {
  private readonly codesUntil = new Map<string, number>();
  private readonly tokens = new Set<string>();

  newCode(): string {
    const code = secret();
    this.codesUntil.set(sha256(code), Date.now() + LINK_LASTS_MINUTES * 60_000);
    return code;
  }

  redeem(code: string): string | undefined {
    const until = this.codesUntil.get(sha256(code)) ?? 0;
    this.codesUntil.delete(sha256(code));
    if (until < Date.now()) return undefined;
    const token = secret();
    this.tokens.add(sha256(token));
    return token;
  }

  admits(token: string): boolean {
    return this.tokens.has(sha256(token));
  }
}

function secret(): string {
  return randomBytes(24).toString("base64url");
}
