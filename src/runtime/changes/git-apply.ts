/** How a patch reaches a project through `git apply`. */
import { existsSync } from "node:fs";
import { relative } from "node:path";
import { shellWord } from "../../core/text.ts";
import { type RawName, rawName } from "../../infra/files/folder.ts";
import { worktreeOf } from "./ignored.ts";

/** With no repository and these settings, git converts no line end, runs no filter and trims no space. */
export const EXACT_APPLY = "--git-dir=/dev/null -c core.autocrlf=false apply --whitespace=nowarn";

function topOf(project: string): string {
  return (existsSync(project) && worktreeOf(project)) || project;
}

/** Git reads a patch's paths from the top of the worktree, and skips in silence those outside its own folder. */
export function patchPrefixOf(project: string): RawName {
  const below = relative(topOf(project), project);
  return below && `${rawName(below)}/`;
}

export function gitApply(project: string, file: string): string {
  return `git -C ${shellWord(topOf(project))} ${EXACT_APPLY} ${shellWord(file)}`;
}
