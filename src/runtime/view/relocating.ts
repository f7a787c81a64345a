/** A virtual environment names the real project in its scripts and editable installs. The view's copies name the view. */
import { readFileSync } from "node:fs";
import type { RawName } from "../../infra/files/folder.ts";
import type { Ledger } from "./ledger.ts";

const NAMES_PATHS = /\/(?:bin\/[^/]+|site-packages\/(?:[^/]+\.pth|_[^/]*editable[^/]*\.py))$/;
/** The path goes unquoted into `#!` lines, whose length the kernel limits, and into shell and Python strings. */
const FITS_ANYWHERE = /^[\w./+@\x80-\xff-]{1,160}$/;
/** Has Python run our sitecustomize even where code has replaced PYTHONPATH. Coverage needs that to leave packages out. */
const STARTUP_LINE =
  'import os, sys; ours = os.environ.get("SESSION_STARTUP"); ours and ours not in sys.path and sys.path.insert(0, ours)';

/** The content for the view's copy of a file among dependencies, if that differs from the original's. */
export function relocated(
  path: RawName,
  original: number,
  project: RawName,
  view: RawName,
): Buffer | undefined {
  if (!NAMES_PATHS.test(path) || path.includes("node_modules/") || !FITS_ANYWHERE.test(view))
    return undefined;
  const text = readFileSync(original, "latin1");
  if (text.includes("\0")) return undefined;
  const moved = text.replaceAll(project, (found, at: number) => {
    const isWhole =
      /[\n'"=! ]/.test(text[at - 1] ?? "\n") && /[\r\n'"/]/.test(text[at + found.length] ?? "\n");
    return isWhole ? view : found;
  });
  if (path.endsWith(".pth")) return Buffer.from(`${moved}\n${STARTUP_LINE}\n`, "latin1");
  return moved === text ? undefined : Buffer.from(moved, "latin1");
}

export function hasRelocatedEnvironment({ entries }: Ledger): boolean {
  return [...entries].some(
    ([path, { type, target }]) => type === "copy" && target && path.endsWith("/bin/activate"),
  );
}
