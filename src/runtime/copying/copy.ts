import { type Stats, statSync } from "node:fs";
import { join } from "node:path";
import { Refusal, unless } from "../../core/errors.ts";
import { counted, formatBytes, quote } from "../../core/text.ts";
import type {
  CopyEnd,
  CopyObserver,
  CopyOffer,
  CopyRequest,
  CopyResult,
  Item,
  NextPiece,
  Receive,
} from "../../device/copying.ts";
import { ENTRY_CHANGED, readableName } from "../../infra/files/folder.ts";
import { Copier } from "./copier.ts";
import { CopyPath, meansContents, meansFolder, type RealFiles } from "./copy-path.ts";
import { Pacing } from "./pacing.ts";
import { Plan } from "./plan.ts";
import { Reader } from "./reader.ts";
import { changedMeanwhile, explained, isALink, notAFolder } from "./refusals.ts";
import { Scan } from "./scan.ts";

const LINKED_FOLDER = "If it leads to the folder that you mean, end the path with a slash.";

/** Refuses files that the session has no room for, and otherwise gives the bytes that it has to spare. */
export type Admit = (paths: string[], growth: number) => Promise<number>;

export function copyFiles(
  workdir: string,
  request: CopyRequest,
  observer: CopyObserver,
  admit: Admit,
  real?: RealFiles,
): Promise<CopyResult> {
  const given = request.workdirPath;
  const inside = new LocalEnd(CopyPath.inWorkdir(workdir, given), given, request, observer, admit, real);
  const outside = observer.farEnd ?? hostEnd(request, observer);
  const [from, to] = request.direction === "in" ? [outside, inside] : [inside, outside];
  return from.send((offer, next) => to.receive(offer, next));
}

/** The end among this machine's own files. */
export function hostEnd(request: CopyRequest, observer: CopyObserver): CopyEnd {
  const { hostPath } = request;
  const place = CopyPath.onHost(hostPath);
  if (place.stat()?.isSymbolicLink() && unless(ENTRY_CHANGED, () => statSync(hostPath))?.isDirectory())
    throw isALink(hostPath, LINKED_FOLDER);
  return new LocalEnd(place, hostPath, request, observer, async () => Number.POSITIVE_INFINITY);
}

class LocalEnd implements CopyEnd {
  private readonly pacing: Pacing;

  constructor(
    private readonly place: CopyPath,
    private readonly given: string,
    private readonly request: CopyRequest,
    observer: CopyObserver,
    private readonly admit: Admit,
    private readonly real?: RealFiles,
  ) {
    this.pacing = new Pacing(observer);
  }

  async send(receive: Receive): Promise<CopyResult> {
    const { given, pacing, real } = this;
    const place = this.throughLinks(this.place);
    const stats = statsOfSource(place, this.request.direction);
    if (meansFolder(given) && !stats.isDirectory()) throw notAFolder(place.shown);
    const scan = new Scan(pacing, real);
    pacing.describe = () => `Looking at the files: ${scan.files} so far`;
    return place.open({ makeFolders: false }, async (from) => {
      const root = await scan.add(from);
      if (!root) throw changedMeanwhile(place.shown);
      const offer = {
        root: { ...root, name: this.place.name },
        shown: place.shown,
        isContents: meansContents(given),
        skipped: scan.skipped,
      };
      const pieces = new Reader(real).pieces(root, from);
      return receive(offer, () => pieces.next().value).finally(() => pieces.return(undefined));
    });
  }

  async receive(offer: CopyOffer, next: NextPiece): Promise<CopyResult> {
    const { pacing, request } = this;
    const target = await this.writable(this.targetFor(offer), offer.root);
    const plan = new Plan(pacing, this.real?.isUnchanged);
    const parent = target.openParent({ makeFolders: false });
    await plan
      .add(offer.root, { parent, name: target.name, shown: target.shown })
      .finally(() => parent?.close());
    if (!request.force) plan.requireNoClash();
    const mayReplace = (shown: string) => request.force || plan.spare.has(shown);
    const copier = new Copier(mayReplace, await this.admit(plan.files, plan.growth), next, pacing);
    const { done } = copier;
    const filesDone = () => `${done.files} of ${counted(plan.files.length, "file")}`;
    pacing.describe = () =>
      `Copying: ${formatBytes(done.bytes)} of ${formatBytes(plan.bytes)}, ${filesDone()}`;
    await target
      .open({ makeFolders: true }, (to) => copier.copy(offer.root, offer, to))
      .catch((error) => {
        const fault = explained(error, target.shown);
        if (fault instanceof Refusal) fault.message += ` ${filesDone()} had been copied, each one whole.`;
        throw fault;
      });
    return { destination: target.shown, ...done, skipped: offer.skipped };
  }

  private throughLinks(place: CopyPath): CopyPath {
    const path = this.real?.placeOf(place.shown);
    return this.real && path ? place.inProject(this.real.project, path) : place;
  }

  /** In a view, a path with a write grant is the real one, and any other linked folder becomes private. */
  private async writable(target: CopyPath, root: Item): Promise<CopyPath> {
    const { real } = this;
    if (!real) return target;
    const pathsOf = (item: Item, path: string): [string, Item][] => [
      [path, item],
      ...(item.children ?? []).flatMap((child) => pathsOf(child, join(path, readableName(child.name)))),
    ];
    const place = real.placeOf(target.shown);
    if (place && real.isGranted(place)) {
      // `placeOf` refuses what is hidden from sessions.
      for (const [path] of pathsOf(root, target.shown)) real.placeOf(path);
      return this.throughLinks(target);
    }
    const folders = pathsOf(root, target.shown).flatMap(([path, { children }]) => (children ? [path] : []));
    await real.makePrivate([join(target.shown, ".."), ...folders]);
    return place ? target.movedTo(place) : target;
  }

  /** As with `cp -R`: into a folder that exists, and otherwise under the name given. */
  private targetFor({ root, isContents }: CopyOffer): CopyPath {
    const { place, given } = this;
    const existing = this.throughLinks(place).stat();
    if (meansFolder(given) && existing && !existing.isDirectory())
      throw existing.isSymbolicLink() ? isALink(place.shown) : notAFolder(place.shown);
    const needsFolder = !existing && meansFolder(given) && !root.children;
    if (needsFolder && this.request.direction === "out")
      throw new Refusal("not_found", `There is no folder ${quote(given)}.`, "Make it first.");
    return needsFolder || (existing?.isDirectory() && !isContents) ? place.child(root.name) : place;
  }
}

function statsOfSource(source: CopyPath, direction: CopyRequest["direction"]): Stats {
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
