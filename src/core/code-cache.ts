import { isAscii } from "node:buffer";
import {
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { Script } from "node:vm";
import { crc32 } from "node:zlib";
import { attempt } from "./errors.ts";

// By then a process has done its first work, and the functions that this took are in the cache too.
const KEEP_AFTER_MS = 1500;
const CHECKSUM_BYTES = 4;

/**
 * Runs a script from V8's code cache, which spares a start most of its compiling. A cache that is missing
 * or damaged is written soon, or by the returned function. `cacheStem` must change whenever the script does.
 */
export function runCached(filename: string, globals: Record<string, unknown>, cacheStem: string): () => void {
  const cache = `${cacheStem}-${process.version}-${process.arch}`;
  const cachedData = attempt(() => readCache(cache));
  const source = `(function(${Object.keys(globals)}){${readSource(filename)}\n})`;
  const script = new Script(source, { filename, cachedData });
  let isKept = cachedData !== undefined && !script.cachedDataRejected;
  const keep = () => {
    if (!isKept) attempt(() => writeCache(cache, script));
    isKept = true;
  };
  if (!isKept) setTimeout(keep, KEEP_AFTER_MS).unref();
  script.runInThisContext()(...Object.values(globals));
  return keep;
}

/** Decoding it as UTF-8 takes several times as long. */
function readSource(filename: string): string {
  const bytes = readFileSync(filename);
  return bytes.toString(isAscii(bytes) ? "latin1" : "utf8");
}

/** V8 checks only the header, and would run whatever follows it. */
function readCache(cache: string): Buffer | undefined {
  const bytes = readFileSync(cache);
  const data = bytes.subarray(0, -CHECKSUM_BYTES);
  return checksumOf(data).equals(bytes.subarray(-CHECKSUM_BYTES)) ? data : undefined;
}

function checksumOf(data: Buffer): Buffer {
  const checksum = Buffer.alloc(CHECKSUM_BYTES);
  checksum.writeUInt32BE(crc32(data));
  return checksum;
}

function writeCache(cache: string, script: Script): void {
  const draft = `${cache}.${process.pid}`;
  if (!existsSync(dirname(cache))) mkdirSync(dirname(cache), 0o755);
  // Opened first, so that a read-only package costs no serialising.
  const fd = openSync(draft, "w", 0o644);
  try {
    const data = script.createCachedData();
    writeFileSync(fd, Buffer.concat([data, checksumOf(data)]));
    renameSync(draft, cache);
  } finally {
    closeSync(fd);
    rmSync(draft, { force: true });
  }
}
