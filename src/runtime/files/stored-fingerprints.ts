/** The fingerprints of every value that a session was ever given. Each is a file of its own, so any process can add one. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Damaged, parseChecked, withChecksum } from "../../core/damage.ts";
import { DRAFT_SUFFIX, syncPath, writeWhole } from "../../core/durable.ts";
import { isNewerFormat, newerFormat, unless } from "../../core/errors.ts";
import { namesIn } from "../../core/paths.ts";
import type { Fingerprint } from "../../infra/masking/fingerprints.ts";
import { makeInSession, type SessionFolder } from "./session-folder.ts";

export const MASKS_FOLDER = "masks";
const FORMAT = 1;
/** Each fingerprint is kept twice, since nothing else would show that one has gone missing. */
const COPIES = [".json", ".copy.json"];

export function readFingerprints(session: SessionFolder): Fingerprint[] {
  const folder = join(session.path, MASKS_FOLDER);
  const names = namesIn(folder).filter((name) => !name.endsWith(DRAFT_SUFFIX));
  return [...new Set(names.flatMap((name) => /^[\da-f]{32}(?=\.)/.exec(name) ?? []))].map((salt) => {
    const fingerprint = COPIES.map((suffix) => read(join(folder, salt + suffix))).find(Boolean);
    if (fingerprint) return fingerprint;
    throw new Damaged(
      `${join(folder, salt)}.json and its copy are damaged, so a granted value could not be masked.`,
      "The person can delete both, and the session then goes on without masking that value.",
    );
  });
}

/** Syncs the fingerprints to the disk before it returns, since code may get their values next. */
export async function keepFingerprints(
  session: SessionFolder,
  fingerprints: Fingerprint[] = [],
): Promise<void> {
  const folder = join(session.path, MASKS_FOLDER);
  const due = fingerprints.flatMap((fingerprint) =>
    COPIES.map((suffix) => ({ path: join(folder, fingerprint.salt + suffix), fingerprint })),
  );
  const missing = due.filter(({ path }) => !read(path));
  if (missing.length === 0) return;
  makeInSession(folder);
  await Promise.all(
    missing.map(({ path, fingerprint }) => writeWhole(path, withChecksum({ format: FORMAT, fingerprint }))),
  );
  await Promise.all([folder, session.path].map(syncPath));
}

function read(path: string): Fingerprint | undefined {
  const text = unless(["ENOENT"], () => readFileSync(path, "utf8")) ?? "";
  const { format, fingerprint } = parseChecked<{ format: number; fingerprint: Fingerprint }>(text) ?? {};
  if (isNewerFormat(format, FORMAT)) throw newerFormat(path, format, FORMAT);
  return fingerprint;
}
