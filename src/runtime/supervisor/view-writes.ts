/** Finds where a caller's file goes in a session with a view. */
import { lstatSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../core/errors.ts";
import { type Root, relativePath } from "../files/locate.ts";
import { LinkedFiles } from "../view/linked-files.ts";
import { parentOf, toText } from "../view/path-map.ts";
import type { View } from "../view/view.ts";

export interface Destination {
  root: Root;
  path: string;
  /** The mode for a file that takes the place of a link. */
  linkMode?: number | undefined;
}

/** A path with a write grant is the real one. Any other link of ours on the way becomes private. */
export async function destinationInView(view: View, workdir: string, given: string): Promise<Destination> {
  const shown = relativePath(workdir, given);
  const files = new LinkedFiles(workdir, view.access);
  const place = files.resolve(shown);
  if (!place?.isReal || given.endsWith("/")) return { root: workdir, path: given };
  const path = toText(place.path);
  if (files.isGranted(place.path)) return { root: { path: files.project, shown }, path };
  // The file is replaced whole, so its old content need not be copied.
  await view.makePrivate([toText(parentOf(place.path))]);
  const original = attempt(() => lstatSync(join(files.project, path)));
  return { root: { path: workdir, shown }, path, linkMode: original?.isFile() ? original.mode : undefined };
}
