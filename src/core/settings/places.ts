import { homedir, tmpdir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { trueName } from "../letter-case.ts";
import { canonical, expandTilde, isFolder, isWithin } from "../paths.ts";

/** Finds the home and the project, and reads the settings that are paths. */
export class Places {
  readonly userHome: string;
  readonly home: string;

  constructor(
    private readonly env: NodeJS.ProcessEnv,
    private readonly startFolder: string,
    homeFlag: string | undefined,
  ) {
    this.userHome = trueName(env.HOME || homedir());
    const stateHome = isAbsolute(env.XDG_STATE_HOME ?? "") ? env.XDG_STATE_HOME : undefined;
    const defaultHome = join(stateHome ?? join(this.userHome, ".local/state"), "sessionwell");
    this.home = trueName(this.path(homeFlag || env.SESSIONWELL_HOME || defaultHome));
  }

  readonly path = (value: unknown): string =>
    resolve(this.startFolder, expandTilde(String(value), this.userHome));

  readonly folder = (value: unknown): string => {
    const path = trueName(this.path(value));
    if (!isFolder(path)) throw new Error(`${path} is not a folder`);
    if (isWithin(path, this.home)) throw new Error("Sessionwell's own home can never be opened to code");
    return path;
  };

  readonly folders = (value: unknown): string[] => {
    const atCommas = (part: string) => (isFolder(this.path(part)) ? [part] : part.split(","));
    const parts = Array.isArray(value) ? value : String(value).split(":").flatMap(atCommas);
    const names = parts.map((part) => String(part).trim()).filter(Boolean);
    return [...new Set(names.map(this.folder))];
  };

  defaultProject(): string | null {
    const path = trueName(this.path(this.env.CLAUDE_PROJECT_DIR || this.startFolder));
    return canBeProject(path, this) ? path : null;
  }
}

/** Whether a folder may become the project when no setting names it. */
export function canBeProject(path: string, { userHome, home }: Pick<Places, "userHome" | "home">): boolean {
  const isTooWide = isWithin(userHome, path) || ["/tmp", tmpdir()].map(canonical).includes(path);
  return !isTooWide && !isWithin(path, home) && isFolder(path);
}
