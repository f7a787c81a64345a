import { type Stats, statSync } from "node:fs";
import { Refusal, unless } from "../../../core/errors.ts";
import { counted, formatBytes, quote } from "../../../core/text.ts";
import { pacer } from "../../../core/timing.ts";
import type { CopyObserver, CopyRequest, CopyResult } from "../../copying.ts";
import { CHANGED_UNDERFOOT, type Folder } from "../files/folder.ts";
import { Copier } from "./copier.ts";
import { changedMeanwhile, explained, isALink, notAFolder } from "./faults.ts";
import { meansContents, meansFolder, Place } from "./place.ts";
import { type Entry, Plan } from "./plan.ts";

const LINKED_FOLDER = "If it leads to the folder that you mean, end the path with a slash.";

/** Refuses files that the session has no room for, and otherwise gives the bytes that it has to spare. */
type Admit = (paths: string[], growth: number) => Promise<number>;

export async function copyFiles(
  workdir: string,
  request: CopyRequest,
  observer: CopyObserver,
  admit: Admit,
): Promise<CopyResult> {
  const { source, target } = endsOf(workdir, request);
  let describe = () => `Looking at the files: ${plan.files.length} so far`;
  const step = stepper(observer, () => describe());
  const plan: Plan = new Plan(step);
  return withEntry(source, { makeFolders: false }, async (from) => {
    const parent = target.openParent({ makeFolders: false });
    const item = await plan
      .add(from, { parent, name: target.name, shown: target.shown })
      .finally(() => parent?.close());
    if (!item) throw changedMeanwhile(source.shown);
    if (!request.force) plan.requireNoClash();
    const spareBytes =
      request.direction === "in" ? await admit(plan.files, plan.growth) : Number.POSITIVE_INFINITY;
    const copier = new Copier(request.force, spareBytes, step);
    const { done } = copier;
    describe = () =>
      `Copying: ${formatBytes(done.bytes)} of ${formatBytes(plan.bytes)}, ${done.files} of ${counted(plan.files.length, "file")}`;
    await withEntry(target, { makeFolders: true }, (to) => copier.copy(item, from, to)).catch((error) => {
      const fault = explained(error, target.shown);
      if (fault instanceof Refusal)
        fault.message += ` ${done.files} of ${counted(plan.files.length, "file")} had been copied, each one whole.`;
      throw fault;
    });
    return { destination: target.shown, ...done, skipped: plan.skipped };
  });
}

/** As with `cp -R`: into a folder that exists, and otherwise under the name given. */
function endsOf(workdir: string, request: CopyRequest): { source: Place; target: Place } {
  const { direction, workdirPath, hostPath } = request;
  const inside = { given: workdirPath, place: Place.inWorkdir(workdir, workdirPath) };
  const outside = { given: hostPath, place: Place.onHost(hostPath) };
  const [from, to] = direction === "in" ? [outside, inside] : [inside, outside];
  const isLinkedFolder =
    outside.place.stat()?.isSymbolicLink() &&
    unless(CHANGED_UNDERFOOT, () => statSync(hostPath))?.isDirectory();
  if (isLinkedFolder) throw isALink(hostPath, LINKED_FOLDER);

  const stats = statsOfSource(from.place, direction);
  if (meansFolder(from.given) && !stats.isDirectory()) throw notAFolder(from.place.shown);
  const existing = to.place.stat();
  if (meansFolder(to.given) && existing && !existing.isDirectory())
    throw existing.isSymbolicLink() ? isALink(to.place.shown) : notAFolder(to.place.shown);
  const needsFolder = !existing && meansFolder(to.given) && stats.isFile();
  if (needsFolder && direction === "out")
    throw new Refusal("not_found", `There is no folder ${quote(hostPath)}.`, "Make it first.");
  const goesInto = needsFolder || (existing?.isDirectory() && !meansContents(from.given));
  return { source: from.place, target: goesInto ? to.place.child(from.place.name) : to.place };
}

function statsOfSource(source: Place, direction: CopyRequest["direction"]): Stats {
  const stats = source.stat();
  const shown = quote(source.shown);
  if (!stats && direction === "in")
    throw new Refusal("not_found", `There is no ${shown} that you can read.`, "Check the path.");
  if (!stats) {
    throw new Refusal(
      "not_found",
      `There is no ${shown} in the workdir.`,
      "List what is there with: sessionwell exec -s SESSION -l bash ls",
    );
  }
  if (stats.isSymbolicLink()) throw isALink(source.shown);
  if (!stats.isFile() && !stats.isDirectory())
    throw new Refusal("validation", `${shown} is a pipe, a socket or a device.`, "Name a file or a folder.");
  return stats;
}

async function withEntry<T>(
  place: Place,
  options: { makeFolders: boolean },
  work: (entry: Entry) => Promise<T>,
): Promise<T> {
  const parent: Folder | undefined = place.openParent(options);
  if (!parent) throw changedMeanwhile(place.shown);
  return parent.useAsync(() => work({ parent, name: place.name, shown: place.shown }));
}

/** Between two pieces of work: lets a signal in, and says how far the copy is. */
function stepper(
  { progress, cancelled }: CopyObserver,
  describe: () => string,
): () => Promise<void> | undefined {
  const pace = pacer();
  return () =>
    pace()?.then(() => {
      if (cancelled.aborted)
        throw new Refusal("conflict", "The copy was interrupted.", "To finish it, copy again with --force.");
      progress?.(describe());
    });
}
