import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { crc32 } from "node:zlib";
import { attempt } from "../../core/errors.ts";
import { namesIn } from "../../core/paths.ts";
import type { Installation } from "./installations.ts";
import { WITHOUT_SITE } from "./trusted-pythons.ts";

const PACKAGES = ["_sessionwell", "_confine"];
/** This folder has a file such as `312.crc` for each Python that has compiled the runtime, with the checksum of what it wrote. */
const CHECKSUMS = "_sessionwell/__pycache__";

/** The sandbox sees the runtime read-only, so it could never cache its own bytecode. A failure here only slows its start. */
export async function compileRuntime(runtime: string, python: Installation | undefined): Promise<void> {
  const tag = python?.release.replace(".", "") ?? "";
  const done = join(runtime, CHECKSUMS, `${tag}.crc`);
  if (!python || existsSync(done)) return;
  // A runtime never changes, so its bytecode needs no look at the source, and stays good in a copy.
  const compile = ["-m", "compileall", "-qq", "-f", "--invalidation-mode=unchecked-hash", ...PACKAGES];
  await promisify(execFile)(python.program, [...WITHOUT_SITE, ...compile], { cwd: runtime, env: {} })
    .then(() => writeFileSync(done, checksumOf(bytecodeIn(runtime, tag))))
    .catch(() => {});
}

/** Python itself checks only the header of a bytecode file. */
export function dropDamagedBytecode(runtime: string): void {
  const folder = join(runtime, CHECKSUMS);
  for (const name of namesIn(folder)) {
    const tag = /^(\d+)\.crc$/.exec(name)?.[1];
    const files = tag ? bytecodeIn(runtime, tag) : [];
    if (!tag || attempt(() => readFileSync(join(folder, name), "utf8") === checksumOf(files))) continue;
    for (const file of [...files, join(folder, name)]) rmSync(file, { force: true });
  }
}

function bytecodeIn(runtime: string, tag: string): string[] {
  return PACKAGES.map((name) => join(runtime, name)).flatMap((folder) =>
    readdirSync(folder, { recursive: true, encoding: "utf8" })
      .filter((name) => name.endsWith(`${tag}.pyc`))
      .sort()
      .map((name) => join(folder, name)),
  );
}

function checksumOf(files: string[]): string {
  return String(files.reduce((sum, file) => crc32(readFileSync(file), sum), 0));
}
