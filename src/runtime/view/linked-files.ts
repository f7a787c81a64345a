/** Follows the view's links into the real project, for tools that run outside the sandbox. They get no more than code does. */

import { Refusal } from "../../core/errors.ts";
import { isFolder, isWithin } from "../../core/paths.ts";
import { quote } from "../../core/text.ts";
import type { RawName } from "../../infra/files/folder.ts";
import { hasSecretName, isSecretPath, SECRET_FOLDER } from "../../infra/secrets/secret-files.ts";
import { allowCommand } from "../grants/grants.ts";
import { isGitName } from "../project/entry-kinds.ts";
import { openFolder, targetOf } from "./contents.ts";
import { below, isAtOrBelow, nameOf, parentOf, toRaw, toText } from "./path-map.ts";

const MOST_LINKS = 40;
const AMONG_PACKAGES = /(^|\/)(node_modules|site-packages)\//;

/** What a supervisor knows of the project, as plain data. Paths are relative to the project, and "" is all of it. */
export interface ViewAccess {
  project: string;
  closed: string[];
  granted: string[];
  /** What is closed, but has a grant of its own. It may be read, and is never copied into the view. */
  opened?: string[];
}

export interface Resolved {
  /** The workdir, or the project. */
  root: string;
  /** Relative to the root, with no link on the way. */
  path: RawName;
  isReal: boolean;
}

export class LinkedFiles {
  readonly project: string;
  private readonly closed: Set<RawName>;
  private readonly granted: RawName[];
  private readonly opened: RawName[];

  constructor(
    readonly workdir: string,
    { project, closed, granted, opened = [] }: ViewAccess,
  ) {
    this.project = project;
    this.closed = new Set(closed.map(toRaw));
    this.granted = granted.map(toRaw);
    this.opened = opened.map(toRaw);
  }

  /** The path's folders must have been checked already. */
  isClosed(path: RawName): boolean {
    const name = nameOf(path);
    if (this.closed.has("") || this.closed.has(path) || isGitName(name)) return true;
    // The names are for a secret that is newer than the search, which spares packages and a folder called .env.
    if (AMONG_PACKAGES.test(path)) return false;
    const real = `${this.project}/${toText(path)}`;
    return SECRET_FOLDER.test(name) || (hasSecretName(real) && !isFolder(real));
  }

  /** Says why the view lacks a path, if it leaves that out on purpose. */
  refuseIfHidden(path: RawName, given: string): void {
    for (let place = path; place; place = parentOf(place))
      if (this.closed.has(place)) throw this.refusal(place, given);
  }

  isGranted(path: RawName): boolean {
    return this.granted.some((granted) => isAtOrBelow(path, granted));
  }

  /** Gives undefined for a path that leaves both the workdir and the project. The path need not exist. */
  resolve(given: string, { isOnlyRead = false } = {}): Resolved | undefined {
    const ahead = toRaw(given).split("/");
    let [path, isReal, links] = ["", false, 0];
    for (let name = ahead.shift(); name !== undefined; name = ahead.shift()) {
      if (name === "" || name === ".") continue;
      if (name === "..") {
        if (path === "") return undefined;
        path = parentOf(path);
        continue;
      }
      const next = below(path, name);
      if (isReal && this.isClosed(next) && !(isOnlyRead && this.isOpened(next)))
        throw this.refusal(next, given);
      const target = openFolder(isReal ? this.project : this.workdir, path)?.use((folder) =>
        targetOf(folder, nameOf(next)),
      );
      if (target === undefined) path = next;
      else if (++links > MOST_LINKS) return undefined;
      else if (!target.startsWith("/")) ahead.unshift(...target.split("/"));
      else {
        const root = [this.workdir, this.project].find((one) => isWithin(target, toRaw(one)));
        if (!root) return undefined;
        ahead.unshift(...target.slice(toRaw(root).length).split("/"));
        [path, isReal] = ["", root === this.project];
      }
    }
    return { root: isReal ? this.project : this.workdir, path, isReal };
  }

  /** Sessionwell's home stays closed, even in a folder that is granted. */
  private isOpened(path: RawName): boolean {
    return this.opened.some((top) => top === path || (isAtOrBelow(path, top) && !this.closed.has(path)));
  }

  private refusal(place: RawName, given: string): Refusal {
    const real = `${this.project}/${toText(place)}`;
    const canOpen = this.closed.has(place) && isSecretPath(real) && !this.opened.includes(place);
    return new Refusal(
      "permission_denied",
      `${quote(given)} leads to a part of the project that is hidden from sessions.`,
      canOpen
        ? `To let it be read, ask the person to run: ${allowCommand("read", real, this.project)}`
        : "Ask the person for what you need from it.",
    );
  }
}
