import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { ownEnvironment } from "../../core/supplied.ts";
import { MB } from "../../core/text.ts";
import { findTrustedProgram } from "../programs/programs.ts";

const GIT_MS = 15_000;

/** Overrides of the settings that would let a repository's configuration run a program during a read. */
const HARMLESS: [string, string][] = [
  ["core.fsmonitor", "false"],
  ["core.hooksPath", "/dev/null"],
  ["log.showSignature", "false"],
  ["protocol.allow", "never"],
];
// Git before 2.31 ignores settings in the environment, and then does not list this one.
const PROOF = `sessionwell.proof${randomBytes(8).toString("hex")}`;

export class GitFailure extends Error {
  constructor(
    message: string,
    readonly exitCode?: unknown,
  ) {
    super(message);
  }
}

/** Git in one folder, with nothing of the server's environment that could point it elsewhere. */
export class Git {
  private readonly settings: [string, string][] = [...HARMLESS, [PROOF, "true"]];

  /** A supervisor's environment names no home, so it passes the person's. With "latin1", a character is a byte. */
  constructor(
    private readonly folder: string,
    private readonly userHome?: string,
    private readonly encoding: "utf8" | "latin1" = "utf8",
  ) {}

  /** Even `git status` runs a file's clean filter, so call this before it. */
  async blankFilters(): Promise<void> {
    // Git exits with 1 when it finds none, so list everything and let a real failure show.
    const keys = (await this.run("config", "--list", "--name-only", "-z")).split("\0");
    if (!keys.includes(PROOF)) throw new GitFailure("reading safely needs git 2.31 or later");
    for (const driver of new Set(keys.flatMap((key) => /^(filter\..*)\.[^.]+$/s.exec(key)?.[1] ?? []))) {
      for (const name of ["clean", "smudge", "process"]) this.settings.push([`${driver}.${name}`, ""]);
      this.settings.push([`${driver}.required`, "false"]);
      if (driver.includes("\ufffd"))
        throw new GitFailure("the repository has a filter that cannot be switched off");
    }
  }

  run(...args: string[]): Promise<string> {
    return this.feed("", ...args);
  }

  /** Git's output, or undefined where git fails. */
  ask(...args: string[]): Promise<string | undefined> {
    return this.run(...args).then(
      (output) => output.replace(/\n$/, ""),
      () => undefined,
    );
  }

  /** For a command that exits with 1 when it finds nothing. */
  find(input: string, ...args: string[]): Promise<string> {
    return this.feed(input, ...args).catch((error: unknown) => {
      if (error instanceof GitFailure && error.exitCode === 1) return "";
      throw error;
    });
  }

  feed(input: string, ...args: string[]): Promise<string> {
    const git = findTrustedProgram("git");
    if (!git) return Promise.reject(new GitFailure("git is not installed"));
    const options = {
      env: this.environment(),
      timeout: GIT_MS,
      maxBuffer: 256 * MB,
      encoding: this.encoding,
    };
    return new Promise((resolve, reject) => {
      const child = execFile(
        git,
        ["--no-pager", "-C", this.folder, ...args],
        options,
        (error, stdout, stderr) => {
          if (!error) return resolve(stdout);
          const said = stderr
            .trim()
            .split("\n")[0]
            ?.replace(/^fatal: /, "");
          reject(
            new GitFailure(
              error.killed ? `git took more than ${GIT_MS / 1000} s` : said || "git failed",
              error.code,
            ),
          );
        },
      );
      child.stdin?.on("error", () => {}).end(input, this.encoding);
    });
  }

  private environment(): NodeJS.ProcessEnv {
    const { PATH, HOME, XDG_CONFIG_HOME } = ownEnvironment();
    // Unlike -c, these variables take any name, one with "=" in it too.
    const settings = this.settings.flatMap(([key, value], index) => [
      [`GIT_CONFIG_KEY_${index}`, key],
      [`GIT_CONFIG_VALUE_${index}`, value],
    ]);
    return {
      PATH,
      HOME: this.userHome ?? HOME,
      XDG_CONFIG_HOME,
      LC_ALL: "C",
      // `git status` would otherwise rewrite the index.
      GIT_OPTIONAL_LOCKS: "0",
      // A partial clone would fetch what it lacks, through a command of its choosing.
      GIT_NO_LAZY_FETCH: "1",
      GIT_ALLOW_PROTOCOL: "",
      GIT_CONFIG_COUNT: String(this.settings.length),
      ...Object.fromEntries(settings),
    };
  }
}
