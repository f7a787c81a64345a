import type { ListedChange } from "../../device/changes.ts";

/** What a path holds, as far as git would record it. A link's bytes are its target. */
export interface Version {
  mode: "100644" | "100755" | "120000";
  bytes: Buffer;
}

export const LINK = "120000";
export const EXECUTABLE = "100755";
export const PLAIN = "100644";

export function modeOf(permissions: number): Version["mode"] {
  return permissions & 0o100 ? EXECUTABLE : PLAIN;
}

export function isSame(one: Version | undefined, other: Version | undefined): boolean {
  return one && other ? one.mode === other.mode && one.bytes.equals(other.bytes) : one === other;
}

export function kindOf(before: unknown, after: unknown): ListedChange["kind"] {
  return !before ? "added" : after ? "modified" : "deleted";
}

export function isText({ bytes }: Version): boolean {
  return !bytes.includes(0);
}
