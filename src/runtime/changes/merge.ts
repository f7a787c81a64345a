import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Git, GitFailure } from "../git/run-git.ts";
import { isSame, isText, LINK, type Version } from "./versions.ts";

type Side = Version | undefined;

/** Merges the project's and the session's changes to one path. `scratch` is a folder for git's three files. */
export async function merge(
  base: Side,
  project: Side,
  session: Side,
  scratch: string,
): Promise<{ result: Side } | { conflict: string }> {
  if (isSame(project, base) || isSame(project, session)) return { result: session };
  if (isSame(session, base)) return { result: project };
  if (!base) return { conflict: "the project has another file of that name" };
  if (!project) return { conflict: "the session changed it, and it has been deleted from the project" };
  if (!session) return { conflict: "the session deleted it, and it has changed in the project" };
  const sides = { project, base, session };
  if (Object.values(sides).some(({ mode }) => mode === LINK))
    return { conflict: "both changed it, and a link cannot be merged" };
  const mode = session.mode === base.mode ? project.mode : session.mode;
  if (project.bytes.equals(base.bytes) || project.bytes.equals(session.bytes))
    return { result: { mode, bytes: session.bytes } };
  if (session.bytes.equals(base.bytes)) return { result: { mode, bytes: project.bytes } };
  if (!Object.values(sides).every(isText))
    return { conflict: "both changed it, and a binary file cannot be merged" };
  try {
    for (const [name, { bytes }] of Object.entries(sides)) writeFileSync(join(scratch, name), bytes);
    // This command reads no attribute, and runs no driver or hook.
    const merged = await new Git(scratch, undefined, "latin1").run(
      "merge-file",
      "-p",
      "-q",
      ...Object.keys(sides),
    );
    return { result: { mode, bytes: Buffer.from(merged, "latin1") } };
  } catch (error) {
    if (!(error instanceof GitFailure)) throw error;
    const isCount = typeof error.exitCode === "number" && error.exitCode < 128;
    return { conflict: isCount ? "both changed the same lines" : `both changed it, and ${error.message}` };
  } finally {
    for (const name of Object.keys(sides)) rmSync(join(scratch, name), { force: true });
  }
}
