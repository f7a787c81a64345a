import { join } from "node:path";
import type { AgentHomes, AgentName } from "../../../core/agents.ts";
import { isWithin } from "../../../core/paths.ts";
import { AGENTS } from "../agents/registry.ts";
import { type Layout, lookAgain, namesStillIn, type TranscriptFile } from "../transcripts/files.ts";

/** An observer of a listing, which can then watch the same places for changes. */
export interface ScanObserver {
  /** Called before a folder is listed. The folder may not exist. */
  entering(folder: string): void;
  /** Called for a file that can change with no event in its folder, since it has another name too. */
  note(path: string): void;
}

/** One listing of some places: who looks on, and what it has found. */
export interface Walk {
  files: TranscriptFile[];
  /** The transcripts that were named, and are empty or gone. */
  blanks: string[];
  observer?: ScanObserver | undefined;
  pace(): Promise<unknown> | unknown;
}

/** A folder in which an agent keeps transcripts. It may not exist. */
export class TranscriptFolder {
  constructor(
    readonly root: string,
    readonly agent: AgentName,
    readonly layout: Layout,
  ) {}

  partsOf(path: string): string[] {
    return path.slice(this.root.length).split("/").slice(1);
  }

  /** A path's place is its ancestor at the depth of a chat's own file, or the path itself if it is not so deep. */
  placeOf(path: string): string {
    return [this.root, ...this.partsOf(path).slice(0, this.layout.depth)].join("/");
  }

  /** Whether places lie directly in this folder, or further down. */
  holdsPlaces(folder: string): boolean {
    return this.partsOf(folder).length < this.layout.depth;
  }

  /** Whether nothing else matters in the folder that holds this path. */
  isOnlyEntry(path: string): boolean {
    const parts = this.partsOf(path);
    return parts.length > 0 && this.layout.onlyEntryOf?.(parts.slice(0, -1)) === parts.at(-1);
  }

  /** Adds every transcript with something in it, at or under the place. */
  async find(place: string, walk: Walk): Promise<void> {
    const parts = this.partsOf(place);
    if (parts.length === 0 || this.isOnlyEntry(place)) return this.enter(place, parts, walk);
    if (this.layout.onlyEntryOf?.(parts.slice(0, -1)) !== undefined) return;
    if (!this.addFile(place, parts, walk) && this.layout.leadsOn(parts)) await this.enter(place, parts, walk);
  }

  private async enter(folder: string, parts: string[], walk: Walk): Promise<void> {
    const only = this.layout.onlyEntryOf?.(parts);
    if (only) return this.enter(`${folder}/${only}`, [...parts, only], walk);
    walk.observer?.entering(folder);
    for (const entry of namesStillIn(folder)) {
      const [path, below] = [`${folder}/${entry}`, [...parts, entry]];
      if (!this.addFile(path, below, walk) && this.layout.leadsOn(below)) await this.enter(path, below, walk);
    }
    await walk.pace();
  }

  /** False for a path that is no transcript's. */
  private addFile(path: string, parts: string[], { files, blanks, observer }: Walk): boolean {
    const name = this.layout.nameOf(parts);
    if (!name) return false;
    const file = lookAgain({ agent: this.agent, path, ...name }, observer && ((one) => observer.note(one)));
    if (file) files.push(file);
    else blanks.push(path);
    return true;
  }
}

export function transcriptFolders(homes: AgentHomes): TranscriptFolder[] {
  return AGENTS.flatMap(({ name, layouts }) =>
    layouts.map((layout) => new TranscriptFolder(join(homes[name], layout.folder), name, layout)),
  );
}

export function folderOf(folders: TranscriptFolder[], path: string): TranscriptFolder | undefined {
  return folders.find(({ root }) => isWithin(path, root));
}
