import { sentences } from "../../core/text.ts";
import type { SessionRecord } from "../../device/device.ts";
import { rawName } from "../../infra/files/folder.ts";
import { ignoredLine, privateLine } from "../view/wording.ts";

/** The line about a call's private changes. It offers an apply only for what an apply would take. */
export async function privateNote(
  { sessionId, throwAway, project, userHome }: SessionRecord,
  home: string,
  paths: string[],
  changedRefs = false,
): Promise<string | undefined> {
  if (throwAway || !project || paths.length === 0)
    return privateLine(throwAway ? undefined : sessionId, paths, changedRefs);
  const { ignoredAmong } = await import("./ignored.ts");
  // A repository that git cannot read is explained by the diff.
  const ignored = await ignoredAmong(project, paths.map(rawName), { home, userHome }).catch(() => new Set());
  const isIgnored = (path: string) => ignored.has(rawName(path));
  return sentences(
    ignoredLine(paths.filter(isIgnored)),
    privateLine(
      sessionId,
      paths.filter((path) => !isIgnored(path)),
      changedRefs,
    ),
  );
}
