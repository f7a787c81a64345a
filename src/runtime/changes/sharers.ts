/**
 * Forks share the changes that their parent had made. Once an apply makes such a change real, every fork drops it
 * and follows the project, so taking the apply back must give it back to each of them.
 */
import { attempt } from "../../core/errors.ts";
import { sha256 } from "../../core/ids.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import { listChanges } from "../view/list-changes.ts";
import { findInProject } from "./real-project.ts";
import { versionOf } from "./review.ts";
import type { Sharer, Step, StoredApply } from "./stored-apply.ts";

/** `others` are the project's other sessions, by id. One that cannot be read is passed over. */
export async function sharersOf(
  stored: StoredApply,
  project: string,
  steps: Step[],
  others: Map<string, SessionFolder>,
): Promise<Sharer[]> {
  async function basesIn(folder: SessionFolder): Promise<Sharer["bases"]> {
    const isAlike = ({ path, after }: Step) => {
      const { version } = findInProject(folder.workdir, path);
      return (
        version?.mode === after.version?.mode && (version && sha256(version.bytes)) === after.version?.hash
      );
    };
    const alike = new Set(steps.filter((step) => attempt(() => isAlike(step))).map(({ path }) => path));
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
