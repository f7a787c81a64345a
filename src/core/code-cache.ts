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

const CHECKSUM_BYTES = 4;
/** A cache holds only functions that have run, and its first process may have done little, so this many add theirs. */
const CONTRIBUTORS = 12;

interface Cache {
  data: Buffer;
  contributors: number;
}

export interface CachedBundle {
  /** Runs the bundle, and gives its exports. */
  run(): unknown;
  /** Writes the cache if it was missing or damaged. It then holds the functions that have run so far. */
  saveCache(): void;
  /** Adds the functions that this process has run, unless enough others have added theirs. */
  growCache(): void;
}

/**
 * Compiles a bundle from V8's code cache at `cachePath`. Without that, the server's start takes 173 ms of CPU time in
 * place of 100. Node's own `module.enableCompileCache` needs Node 22.
 */
export function compileCached(filename: string, cachePath: string): CachedBundle {
  const cache = [cachePath, process.version, process.arch].join("-");
  const { text, sourceSum } = readSource(filename);
  const found = attempt(() => readCache(cache, sourceSum));
  const source = `(function(require,module,__filename,__dirname){${text}\n})`;
  const script = new Script(source, { filename, cachedData: found?.data });
  const contributors = found && !script.cachedDataRejected ? found.contributors : 0;
  let isSaved = contributors > 0;
  return {
    run() {
      const bundle = { exports: {} };
      script.runInThisContext()(require, bundle, filename, dirname(filename));
      return bundle.exports;
    },
    saveCache() {
      if (!isSaved) attempt(() => writeCache(cache, sourceSum, script, 1));
      isSaved = true;
    },
    growCache() {
      if (contributors < CONTRIBUTORS) attempt(() => writeCache(cache, sourceSum, script, contributors + 1));
    },
  };
}

/** Decoding ASCII as UTF-8 takes several times as long as decoding it as Latin-1. */
function readSource(filename: string): { text: string; sourceSum: number } {
  const bytes = readFileSync(filename);
  return { text: bytes.toString(isAscii(bytes) ? "latin1" : "utf8"), sourceSum: crc32(bytes) };
}

/** V8 checks only a cache's header, and would run whatever follows it. */
function readCache(cache: string, sourceSum: number): Cache | undefined {
  const bytes = readFileSync(cache);
  const body = bytes.subarray(0, -CHECKSUM_BYTES);
  if (!checksumOf(body, sourceSum).equals(bytes.subarray(-CHECKSUM_BYTES))) return undefined;
  return { data: body.subarray(0, -1), contributors: body.readUInt8(body.length - 1) };
}

/** V8 knows a source only by its length, so the cache of a damaged bundle would outlive the bundle's mending. */
function checksumOf(data: Buffer, sourceSum: number): Buffer {
  const checksum = Buffer.alloc(CHECKSUM_BYTES);
  checksum.writeUInt32BE(crc32(data, sourceSum));
  return checksum;
}

function writeCache(cache: string, sourceSum: number, script: Script, contributors: number): void {
  const draft = `${cache}.${process.pid}`;
  if (!existsSync(dirname(cache))) mkdirSync(dirname(cache), 0o755);
  // The draft is opened first, so that a read-only package costs no serialising.
  const fd = openSync(draft, "w", 0o644);
  try {
    const body = Buffer.concat([script.createCachedData(), Buffer.of(contributors)]);
    writeFileSync(fd, Buffer.concat([body, checksumOf(body, sourceSum)]));
    renameSync(draft, cache);
  } finally {
    closeSync(fd);
    rmSync(draft, { force: true });
  }
}
