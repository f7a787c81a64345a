/** The file tools of a session with a view. They reach the project only through the view's links, and no further than code does. */
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { attempt } from "../../core/errors.ts";
import type { CopyObserver, CopyRequest, CopyResult } from "../../device/copying.ts";
import type { FilePart, ListedFile } from "../../device/device.ts";
import type { RawName } from "../../infra/files/folder.ts";
import { measureTrees } from "../../infra/files/trees.ts";
import type { ValueMask } from "../../infra/masking/value-mask.ts";
import { type Admit, copyFiles } from "../copying/copy.ts";
import type { RealFiles } from "../copying/copy-path.ts";
import { relativePath } from "../files/locate.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import { listFiles, readFilePart } from "../files/workdir-files.ts";
import { openFolder } from "../view/contents.ts";
import { LinkedFiles, type ViewAccess } from "../view/linked-files.ts";
import { isOwn } from "../view/own-files.ts";
import { below, nameOf, parentOf, toRaw, toText } from "../view/path-map.ts";
import { StoredView } from "../view/stored-view.ts";

interface SupervisorCalls {
  sync(): Promise<ViewAccess | undefined>;
  makePrivate(paths: string[]): Promise<unknown>;
}

export class ViewFiles {
  constructor(
    private readonly folder: SessionFolder,
    private readonly project: string,
    private readonly supervisor: SupervisorCalls,
  ) {}

  /** The size of the session's folder, without what the view only shows. */
  measure(sliceMs: number): Promise<number> {
    const stored = attempt(() => StoredView.read(this.folder));
    const top = basename(this.folder.workdir);
    const at = (path: RawName) =>
      path === top
        ? "folder"
        : path.startsWith(`${top}/`)
          ? stored?.shownAt(path.slice(top.length + 1))
          : undefined;
    return measureTrees([this.folder.path], sliceMs, new Set([basename(this.folder.ledger)]), {
      root: this.folder.path,
      at,
    });
  }

  /** Lists what the session wrote. Only a path that leads into the project needs the supervisor. */
  async list(given: string, after: string | undefined, most: number, mask: ValueMask): Promise<ListedFile[]> {
    const { workdir } = this.folder;
    const path = relativePath(workdir, given);
    const place = this.unsynced().resolve(path);
    if (!place?.isReal) {
      const stored = StoredView.read(this.folder);
      const listed = await listFiles(workdir, given, after, most, mask, (folder, name, stats) =>
        isOwn(stored, folder, below(place?.path ?? "", name), stats),
      );
      return listed.map((file) => {
        const departure = stored.departures.get(toRaw(file.row.path));
        return departure?.base ? { ...file, changedSinceMs: departure.sinceMs } : file;
      });
    }
    const files = await this.synced(path);
    const real = files.resolve(path);
    if (!real?.isReal) return [];
    const root = { path: this.project, shown: path };
    const isShown = files.isGranted(real.path);
    return listFiles(
      root,
      toText(real.path),
      after,
      most,
      mask,
      (_, name) => isShown && !files.isClosed(below(real.path, name)),
    );
  }

  async read(given: string, offset: number, most: number, mask: ValueMask): Promise<FilePart> {
    const path = relativePath(this.folder.workdir, given);
    const files = await this.synced(path);
    const place = files.resolve(path, { isOnlyRead: true });
    if (place && !place.isReal && !existsSync(join(place.root, toText(place.path))))
      files.refuseIfHidden(place.path, path);
    return place?.isReal
      ? readFilePart({ path: this.project, shown: path }, toText(place.path), offset, most, mask)
      : readFilePart(this.folder.workdir, given, offset, most, mask);
  }

  async copy(request: CopyRequest, observer: CopyObserver, admit: Admit): Promise<CopyResult> {
    const { workdir } = this.folder;
    const files = await this.synced(relativePath(workdir, request.workdirPath));
    let stored: StoredView | undefined;
    const real: RealFiles = {
      project: this.project,
      placeOf(path) {
        const place = files.resolve(path);
        return place?.isReal ? place.path : undefined;
      },
      isClosed: (path) => files.isClosed(path),
      isGranted: (path) => files.isGranted(path),
      isUnchanged: (path, stats) => {
        stored ??= StoredView.read(this.folder);
        return stored.isUnchanged(toRaw(path), stats);
      },
      makePrivate: (paths) => this.supervisor.makePrivate(paths),
    };
    return copyFiles(workdir, request, observer, admit, real);
  }

  /** A view that cannot be brought up to date, as on a full disk, must not keep the session's own files from their owner. */
  private async synced(path: string): Promise<LinkedFiles> {
    try {
      const access = await this.supervisor.sync();
      if (access) return new LinkedFiles(this.folder.workdir, access);
    } catch (error) {
      if (!this.isOwnAt(path)) throw error;
    }
    return this.unsynced(true);
  }

  private unsynced(isAllClosed = false): LinkedFiles {
    const access = { project: this.project, closed: isAllClosed ? [""] : [], granted: [] };
    return new LinkedFiles(this.folder.workdir, access);
  }

  private isOwnAt(given: string): boolean {
    const place = this.unsynced().resolve(given);
    if (!place || place.isReal) return false;
    const stats = openFolder(place.root, parentOf(place.path))?.use((folder) =>
      folder.stat(nameOf(place.path) || "."),
    );
    return stats !== undefined && !attempt(() => StoredView.read(this.folder).isUnchanged(place.path, stats));
  }
}
