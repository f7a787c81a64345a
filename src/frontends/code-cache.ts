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
import { dirname, join } from "node:path";
import { Script } from "node:vm";
import { crc32 } from "node:zlib";
import { attempt } from "../core/errors.ts";

// By then a process has done its first work, and the functions that this took are in the cache too.
const SAVE_AFTER_MS = 1500;
const CHECKSUM_BYTES = 4;
// A cache holds only the functions that its first process ran, so the commands that start most often have their own.
const OWN_CACHE = ["mcp", "exec", "call"];

/**
 * Runs the program's bundle from V8's code cache, and writes a cache that is missing or damaged. Without it, the
 * server's start takes 173 ms of CPU time in place of 100. Node's own `module.enableCompileCache` needs Node 22.
 */
export function runCached(bundle: string, command: string): void {
  const filename = join(__dirname, bundle);
  const user = OWN_CACHE.includes(command) ? command : "other";
  // The caches lie outside the build's folder, whose contents setup hashes and copies.
  const cache = join(__dirname, "../.code-cache", [bundle, user, process.version, process.arch].join("-"));
  const cachedData = attempt(() => readCache(cache));
  const source = `(function(require,__filename,__dirname){${readSource(filename)}\n})`;
  const script = new Script(source, { filename, cachedData });
  let isSaved = cachedData !== undefined && !script.cachedDataRejected;
  const save = () => {
    if (!isSaved) attempt(() => writeCache(cache, script));
    isSaved = true;
  };
  if (!isSaved) setTimeout(save, SAVE_AFTER_MS).unref();
  process.once("exit", save);
  script.runInThisContext()(require, filename, __dirname);
}

/** Decoding ASCII as UTF-8 takes several times as long as decoding it as Latin-1. */
function readSource(filename: string): string {
  const bytes = readFileSync(filename);
  return bytes.toString(isAscii(bytes) ? "latin1" : "utf8");
}

/** V8 checks only a cache's header, and would run whatever follows it. */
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
  // The draft is opened first, so that a read-only package costs no serialising.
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
