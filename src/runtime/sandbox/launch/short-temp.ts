import { createHash } from "node:crypto";
import { existsSync, lstatSync, mkdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt, unless } from "../../../core/errors.ts";
import { namesIn } from "../../../core/paths.ts";

// A socket's path has at most 103 bytes on macOS, and multiprocessing's names add 32 to TMPDIR.
const LONGEST_TEMP_BYTES = 70;

/**
 * A path to the temp folder under which a socket's name fits: a link in /tmp, if that can be made safely.
 * On Linux the launcher has such a path through /proc, which leaves nothing behind.
 */
export function shortTemp(temp: string): string {
  if (process.platform === "linux" || Buffer.byteLength(temp) <= LONGEST_TEMP_BYTES) return temp;
  return attempt(() => linkTo(temp)) ?? temp;
}

function linkTo(temp: string): string | undefined {
  const user = process.getuid?.();
  const folder = `/tmp/sessionwell-${user}`;
  unless(["EEXIST"], () => mkdirSync(folder, 0o700));
  const stats = lstatSync(folder);
  if (!stats.isDirectory() || stats.uid !== user || stats.mode & 0o077) return undefined;
  for (const name of namesIn(folder)) attempt(() => removeIfStopped(join(folder, name)));
  const link = join(folder, createHash("sha256").update(temp).digest("hex").slice(0, 16));
  unless(["EEXIST"], () => symlinkSync(temp, link));
  return readlinkSync(link) === temp ? link : undefined;
}

function removeIfStopped(link: string): void {
  if (!existsSync(dirname(readlinkSync(link)))) rmSync(link);
}
