/** Checks a stored blob against a checksum that was taken when its hash last matched. */
import { createCipheriv } from "node:crypto";
import { closeSync, openSync, readSync } from "node:fs";
import { attempt } from "../../core/errors.ts";

const KEY = Buffer.alloc(16);
const NONCE = Buffer.alloc(12);

/** What the checking thread is given. It sets a blob's place in `isWhole` to 1. */
export interface Checks {
  folder: string;
  checksums: [hash: string, checksum: string][];
  isWhole: Uint8Array;
  largestBytes: number;
}

/** GMAC is Node's quickest checksum, four times as quick as SHA-256. It guards against rot, so its key is no secret. */
export function checksumOf(bytes: Buffer): string {
  const cipher = createCipheriv("aes-128-gcm", KEY, NONCE).setAAD(bytes);
  cipher.final();
  return cipher.getAuthTag().toString("base64url");
}

/** `room` must be larger than any whole blob, so that a blob that has grown does not match. */
export function matchesChecksum(path: string, checksum: string, room: Buffer): boolean {
  const fd = attempt(() => openSync(path, "r"));
  if (fd === undefined) return false;
  const length = attempt(() => readSync(fd, room, 0, room.length, 0));
  closeSync(fd);
  return length !== undefined && checksumOf(room.subarray(0, length)) === checksum;
}
