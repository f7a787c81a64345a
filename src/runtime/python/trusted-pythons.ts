/** The Pythons that may run outside a sandbox, to confine code, to relay its connections and to install for it. */
import { userInfo } from "node:os";
import { dirname, join, relative } from "node:path";
import { attempt, Refusal } from "../../core/errors.ts";
import { canonical, isWithin } from "../../core/paths.ts";
import type { Supplied } from "../../core/supplied.ts";
import type { Interpreter } from "../../device/device.ts";
import { findPaths } from "../programs/programs.ts";
import { type Installation, installationOf, pythonsNamedIn } from "./installations.ts";

/** `-I` alone would still run .pth files and sitecustomize, to which an editable install leads the project's code. */
export const WITHOUT_SITE = ["-I", "-S"];

const OLDEST_MINOR = 9;
const SYSTEM_PLACES = ["/usr", "/opt", "/nix/store", "/Library", "/Applications", "/home/linuxbrew"];
const PLACE_IN_HOME = /^(?:\.[^/]+|(?:opt\/)?[^/]*(?:conda|forge|mamba)[^/]*)\//i;
const MANAGED = [".pyenv/versions/3*", ".local/share/uv/python/cpython-3*"];

export type Chosen = Pick<Interpreter, "path" | "isProjects">;

export class TrustedPythons {
  constructor(
    private readonly chosen: Chosen,
    private readonly userHome: string,
    readonly supplied: Supplied,
  ) {}

  /** Whether the person chose the interpreter, and not the project's files. */
  get isChosenOwn(): boolean {
    return !this.chosen.isProjects && !this.supplied.has(this.chosen.path);
  }

  /** The installation behind the chosen interpreter, unless the project could have put it there. */
  base(): Installation | undefined {
    const { path } = this.chosen;
    const found =
      installationOf(path) ?? pythonsNamedIn(path, this.userHome).map(installationOf).find(Boolean);
    return found && this.isTrusted(found) && (this.isChosenOwn || this.isInUsualPlace(found))
      ? found
      : undefined;
  }

  /** The first trusted installation that is wanted, starting with the one behind the chosen interpreter. */
  find(isWanted: (python: Installation) => boolean = () => true, release = "3"): Installation | undefined {
    const base = this.base();
    if (base && isWanted(base)) return base;
    const managed = MANAGED.flatMap((pattern) => findPaths(this.userHome, `${pattern}/bin`));
    for (const folder of [...this.supplied.ownPath(), ...managed]) {
      for (const name of new Set([`python${release}`, "python3"])) {
        const python = installationOf(join(folder, name));
        if (python && this.isTrusted(python) && isWanted(python)) return python;
      }
    }
    return undefined;
  }

  /** `purpose` completes "to ...". */
  require(purpose: string, isWanted?: (python: Installation) => boolean): Installation {
    const python = this.find(isWanted);
    if (python) return python;
    throw new Refusal(
      "dependency_missing",
      `No Python outside the project was found to ${purpose}, and the project's own may run only inside the sandbox.`,
      "Install Python 3.9 or later outside the project, on the PATH.",
    );
  }

  private isTrusted({ program, library, release }: Installation): boolean {
    const isRecent = Number(release.split(".")[1]) >= OLDEST_MINOR;
    return isRecent && !this.supplied.has(program) && !this.supplied.has(library);
  }

  /** A project's link could otherwise lead to a folder that came with it, such as the rest of a download. */
  private isInUsualPlace({ program }: Installation): boolean {
    const homes = [this.userHome, attempt(() => userInfo().homedir) ?? this.userHome];
    return (
      SYSTEM_PLACES.some((place) => isWithin(program, place)) ||
      homes.some((home) => isWithin(program, home) && PLACE_IN_HOME.test(relative(home, program))) ||
      this.supplied.ownPath().some((folder) => canonical(folder) === dirname(program))
    );
  }
}
