import { literalPattern } from "../../../core/text.ts";

// Masking a value such as "1" or "on" would garble all output, and hide nothing.
export const SHORTEST_MASKED = 4;

/** Replaces the values of granted variables in streams of bytes, also where a value spans two pieces. */
export class ValueMask {
  /** From each spelling of a value, as Latin-1 bytes, to what stands in its place. */
  private readonly masks = new Map<string, string>();
  private readonly held = new Map<string, string>();
  private pattern: RegExp | undefined;

  /** A value is never forgotten, since variables can still hold it after a revocation. */
  add(values: Record<string, string>): void {
    for (const [name, value] of Object.entries(values)) {
      for (const spelling of spellingsOf(value).filter(({ length }) => length >= SHORTEST_MASKED))
        this.masks.set(Buffer.from(spelling).toString("latin1"), `[masked ${name}]`);
    }
    const longestFirst = [...this.masks.keys()].sort((a, b) => b.length - a.length);
    const escaped = longestFirst.map(literalPattern);
    if (escaped.length > 0) this.pattern = new RegExp(escaped.join("|"), "g");
  }

  /** Holds back an end that may be the start of a value, until more comes or `release`. */
  pass(stream: string, bytes: Buffer): Buffer {
    if (!this.pattern) return bytes;
    const text = (this.held.get(stream) ?? "") + bytes.toString("latin1");
    const last = [...text.matchAll(this.pattern)].at(-1);
    const cut = this.unfinishedAt(text, last ? last.index + last[0].length : 0);
    this.held.set(stream, text.slice(cut));
    const masked = text.slice(0, cut).replace(this.pattern, (found) => this.masks.get(found) ?? "");
    return Buffer.from(masked, "latin1");
  }

  release(stream: string): Buffer | undefined {
    const held = this.held.get(stream);
    this.held.delete(stream);
    return held ? Buffer.from(held, "latin1") : undefined;
  }

  whole(bytes: Buffer): Buffer {
    return this.pattern ? Buffer.concat([this.pass("", bytes), this.release("") ?? Buffer.of()]) : bytes;
  }

  private unfinishedAt(text: string, from: number): number {
    let first = text.length;
    for (const value of this.masks.keys()) {
      let at = text.indexOf(value.charAt(0), Math.max(from, text.length - value.length + 1));
      while (at >= 0 && !value.startsWith(text.slice(at))) at = text.indexOf(value.charAt(0), at + 1);
      if (at >= 0) first = Math.min(first, at);
    }
    return first;
  }
}

/** As it is, and as a URL, JSON, a repr or a shell would show it. Of a URL, also its password alone. */
function spellingsOf(value: string): string[] {
  const password = /^\w[\w+.-]*:\/\/[^/:@]*:(.+)@/.exec(value)?.[1];
  return [value, value.trim(), ...(password ? [password] : [])].flatMap((text) => {
    const inJson = JSON.stringify(text).slice(1, -1);
    const inRepr = inJson.replaceAll('\\"', '"');
    const inUrl = encodeURIComponent(text.toWellFormed());
    const strictly = inUrl.replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
    return [
      text,
      inJson,
      inJson.replace(/[^\0-\x7f]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
      inRepr,
      inRepr.replaceAll("'", "\\'"),
      inUrl,
      strictly,
      strictly.replaceAll("%2F", "/"),
      strictly.replaceAll("%20", "+"),
      new URLSearchParams([["", text]]).toString().slice(1),
      text.replace(/["$`\\]/g, "\\$&"),
      text.replaceAll("'", "'\\''"),
    ];
  });
}
