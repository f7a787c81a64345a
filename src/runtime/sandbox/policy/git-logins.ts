/** Finds the git configurations that hold a login, and writes a copy of each without it. */
import { createHash } from "node:crypto";
import { existsSync, lstatSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../../../core/errors.ts";
import { entriesOf, smallText } from "../../../core/paths.ts";
import { makeInSession } from "../../files/session-folder.ts";
import { textOf } from "./project-git.ts";

const LOGIN_IN_URL = /(?<=\b(?:https?|ftps?):\/\/)[^\s/]+@|(?<=:\/\/[^\s/:@]+):[^\s/]+(?=@)/gi;
const LOGIN_SETTING =
  /(?<=^|\])[ \t]*(extraheader|helper|[\w-]*(pass|password|token|secret|key))[ \t]*=(.*\\\r?\n)*.*/gim;
// `git pull` writes its arguments into the reflog as they were typed.
const LOGIN_IN_REFLOG = /\tpull .*\bhttps?:\/\/[^\s/]+@/;

export interface Login {
  path: string;
  copy: string;
}

/** `reflogs` are the folders of logs that hold a login. `sources` are the paths, present or not, whose change can change the answer. */
export function findLogins(
  gitFolders: string[],
  copies: string | undefined,
): { logins: Login[]; reflogs: string[]; sources: string[] } {
  const places = gitFolders.map(placesIn);
  const configs = new Set(places.flatMap(({ configs }) => configs));
  const logins = [...configs].flatMap((path) => {
    const text = textOf(path) ?? "";
    const clean = text.replace(LOGIN_IN_URL, "").replace(LOGIN_SETTING, "");
    if (clean === text) return [];
    if (!copies) return [{ path, copy: "/dev/null" }];
    // project_git.py finds the copy by this name. It is written in place, since it may be mounted.
    const copy = join(copies, createHash("sha256").update(path).digest("hex"));
    makeInSession(copies);
    if (textOf(copy) !== clean) writeFileSync(copy, clean);
    return [{ path, copy }];
  });
  const logs = [...new Set([...configs].map((path) => join(dirname(path), "logs/HEAD")))];
  const reflogs = logs.filter((path) => LOGIN_IN_REFLOG.test(smallText(path))).map(dirname);
  return { logins, reflogs, sources: [...configs, ...logs, ...places.flatMap(({ folders }) => folders)] };
}

/** A git folder's configuration files with those of its submodules and worktrees, and where more could appear. */
function placesIn(folder: string): { configs: string[]; folders: string[] } {
  // A link could lead anywhere, also round in a circle.
  if (!attempt(() => lstatSync(folder, { throwIfNoEntry: false }))?.isDirectory())
    return { configs: [], folders: [folder] };
  const isRepository = existsSync(join(folder, "HEAD"));
  const names = isRepository
    ? ["modules", "worktrees"]
    : entriesOf(folder).flatMap((entry) => (entry.isDirectory() ? [entry.name] : []));
  const below = names.map((name) => placesIn(join(folder, name)));
  const own = isRepository ? ["config", "config.worktree"].map((name) => join(folder, name)) : [];
  return {
    configs: [...own, ...below.flatMap(({ configs }) => configs)],
    folders: [...(isRepository ? [] : [folder]), ...below.flatMap(({ folders }) => folders)],
  };
}
