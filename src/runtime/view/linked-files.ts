/** Follows the view's links into the real project, for tools that run outside the sandbox. They get no more than code does. */
import { Refusal } from "../../core/errors.ts";
import { isWithin } from "../../core/paths.ts";
import { quote } from "../../core/text.ts";
import type { RawName } from "../../infra/files/folder.ts";
import { hasSecretName, SECRET_FOLDER } from "../../infra/secrets/secret-files.ts";
import { openFolder, targetOf } from "./contents.ts";
import { below, isAtOrBelow, nameOf, parentOf, toRaw, toText } from "./path-map.ts";

const MOST_LINKS = 40;

/** What a supervisor knows of the project, as plain data. Paths are relative to the project, and "" is all of it. */
export interface ViewAccess {
  project: string;
  closed: string[];
  granted: string[];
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

  constructor(
    readonly workdir: string,
    { project, closed, granted }: ViewAccess,
  ) {
    this.project = project;
    this.closed = new Set(closed.map(toRaw));
    this.granted = granted.map(toRaw);
  }

  /** The path's folders must have been checked already. */
  isClosed(path: RawName): boolean {
    const name = nameOf(path);
    return (
      this.closed.has("") ||
      this.closed.has(path) ||
      name === ".git" ||
      SECRET_FOLDER.test(name) ||
      hasSecretName(`${this.project}/${toText(path)}`)
    );
  }

  isGranted(path: RawName): boolean {
    return this.granted.some((granted) => isAtOrBelow(path, granted));
  }

  /** Gives undefined for a path that leaves both the workdir and the project. The path need not exist. */
  resolve(given: string): Resolved | undefined {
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
      if (isReal && this.isClosed(next)) throw closed(given);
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
}

function closed(path: string): Refusal {
  return new Refusal(
    "permission_denied",
    `${quote(path)} leads to a part of the project that is hidden from sessions.`,
    "Ask the person for what you need from it.",
  );
}
