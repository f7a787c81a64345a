/** Leads the real paths that a cell spells out into the scratch copy, which has each at the same place under its root. */
import { dirname } from "node:path";
import { isWithin } from "../../../core/paths.ts";
import { literalPattern } from "../../../core/text.ts";
import type { Source } from "./source.ts";

/** Not the tail of a longer path, as in `root + "/tmp"`, but the value of a flag or a prefixed string. */
const STARTS_A_PATH = String.raw`(?:(?<![\w.~})*]|[\w})]["']|\+ ?["']|\w/)|(?<=\s-\w|\b[rbf]["']))`;
const ENDS_A_NAME = String.raw`(?![\w-]|\.\w)`;
const ENDS_A_PATH = String.raw`(?=/?(?![\w./-]))`;

export function redirection({
  places,
  earlierWorkdirs,
  programs,
}: Pick<Source, "places" | "earlierWorkdirs" | "programs">) {
  const { scratch, project, workdir, granted, home } = places;
  const own = [workdir, ...granted, ...(project ? [project] : [])];
  const longestFirst = (paths: string[]) =>
    paths
      .sort((a, b) => b.length - a.length)
      .map(literalPattern)
      .join("|");
  const roots = longestFirst([...own, ...earlierWorkdirs, ...[home].filter((path) => path !== "/"), "/tmp"]);
  // `cd` to a folder above the project leads into it too.
  const above = longestFirst([workdir, ...own.flatMap(foldersAbove)]);
  const pattern = new RegExp(
    `${STARTS_A_PATH}(?:(?:${roots})${ENDS_A_NAME}|(?:${above})${ENDS_A_PATH})`,
    "g",
  );
  // A program that is installed in the home is not copied, so its path stays.
  const kept = programs.filter(
    (folder) => !own.some((one) => isWithin(folder, one) || isWithin(one, folder)),
  );
  return (code: string) =>
    code.replace(pattern, (root: string, at: number) =>
      kept.some((folder) => code.startsWith(`${folder}/`, at))
        ? root
        : `${scratch}/latest${earlierWorkdirs.includes(root) ? workdir : root}`,
    );
}

/** Without the topmost, since a text such as "/home" is more often a route than a folder. */
function foldersAbove(path: string): string[] {
  const parent = dirname(path);
  return dirname(parent) === "/" ? [] : [parent, ...foldersAbove(parent)];
}
