/** Once a change is applied, sessions drop it and follow the project. Taking the apply back must give it back to them. */
import { attempt } from "../../core/errors.ts";
import { sha256 } from "../../core/ids.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import { listChanges } from "../view/list-changes.ts";
import { findInProject } from "./real-project.ts";
import { versionOf } from "./review.ts";
import type { Sharer, Step, StoredApply } from "./stored-apply.ts";

/**
 * Forks share the changes that their parent had made. `others` are the project's other sessions, by id, and one that
 * cannot be read is passed over.
 */
export async function sharersOf(
  stored: StoredApply,
  project: string,
  steps: Step[],
  others: Map<string, SessionFolder>,
): Promise<Sharer[]> {
  async function basesIn(folder: SessionFolder): Promise<Sharer["bases"]> {
    const alike = new Set(steps.filter((step) => isAsApplied(folder, step)).map(({ path }) => path));
    if (alike.size === 0) return [];
    return (await listChanges(folder, project)).flatMap(({ path, base }) =>
      alike.has(path) && base !== "unknown" ? [{ path, base: stored.put(versionOf(base)) }] : [],
    );
  }
  const sharers: Sharer[] = [];
  for (const [sessionId, folder] of others) {
    const bases = await basesIn(folder).catch(() => []);
    if (bases.length > 0) sharers.push({ sessionId, bases });
  }
  return sharers;
}

/** A merged file that the session has followed holds the person's edits too, so its base must have them. */
export async function basesBefore(
  folder: SessionFolder,
  project: string,
  steps: Step[],
): Promise<Sharer["bases"]> {
  const changes = steps.some(({ shown }) => shown.merged) ? await listChanges(folder, project) : [];
  const bases = new Map(changes.map(({ path, base }) => [path, base]));
  const hasFollowed = (step: Step) => {
    const base = bases.get(step.path);
    const hash = base && base !== "unknown" && attempt(() => sha256(base.read()));
    const isOfProject = [step.before, step.after].some(({ version }) => version?.hash === hash);
    return isAsApplied(folder, step) || (isOfProject && hash !== step.session?.hash);
  };
  return steps.map((step) => ({
    path: step.path,
    base: step.shown.merged && hasFollowed(step) ? step.before.version : step.base,
  }));
}

function isAsApplied({ workdir }: SessionFolder, { path, after }: Step): boolean {
  const found = attempt(() => findInProject(workdir, path));
  if (!found) return false;
  const { version } = found;
  return version?.mode === after.version?.mode && (version && sha256(version.bytes)) === after.version?.hash;
}
