import { spawn } from "node:child_process";
import { once } from "node:events";
import type { InstalledPackage, WantedPackage } from "../../device/device.ts";
import { kill } from "../../infra/processes/processes.ts";
import type { Installation } from "../python/installations.ts";

const SECRET_VARIABLE = /token|passw|secret|auth(?![-_]?type)|username|key$/i;
const SHORTEST_SECRET = 4;

/** What a supervisor needs for one install. `env` holds credentials, so this is never stored. */
export interface InstallOrder extends WantedPackage {
  installer: "pip" | "uv" | "npm";
  /** pip's package folder or wheel, uv's program, or npm's script. */
  path: string;
  /** What runs pip, or tells uv which wheels fit. */
  python?: Installation;
  /** The settings of a virtual environment of the person's own. */
  pipConfig?: string | undefined;
  /** The script that is loaded into npm. */
  guard?: string;
  env: Record<string, string>;
}

/** An install that is complete in the staging folder. */
export interface Staged {
  installed: InstalledPackage[];
  notes: string[];
  /** The folders that `place` takes from. */
  folders: string[];
  /** The workdir's folders that `place` writes in. */
  destinations: string[];
  /** Python's top-level modules, of which a worker may hold older ones. */
  modules: string[];
  /** Moves the install into the workdir in one synchronous step, which no cancellation can cut short. */
  place(): void;
}

export function thereAlready(name: string, version: string | undefined): string {
  return `${name} ${version} was there already. Pass version to get another.`;
}

/** A folder that code cannot reach, and the way to run an installer there. */
export class Staging {
  private readonly secrets: string[];

  constructor(
    readonly path: string,
    private readonly env: Record<string, string>,
    private readonly stopped: AbortSignal,
    private readonly print: (stream: "stdout" | "stderr", line: string) => void,
  ) {
    this.secrets = Object.entries(env)
      .flatMap(([name, value]) =>
        SECRET_VARIABLE.test(name) ? value : (/:([^:/@]+)@/.exec(value)?.[1] ?? []),
      )
      .filter((secret) => secret.length >= SHORTEST_SECRET);
  }

  /** Runs an installer, and returns whether it succeeded. */
  async run(program: string, args: string[]): Promise<boolean> {
    this.stopped.throwIfAborted();
    const child = spawn(program, args, {
      cwd: this.path,
      env: { ...this.env, TMPDIR: this.path },
      stdio: ["ignore", "pipe", "pipe"],
      detached: true,
    });
    const stop = () => child.pid && kill(-child.pid);
    this.stopped.addEventListener("abort", stop);
    // The module is loaded here, since every session waits for its supervisor and few install anything.
    const { createInterface } = process.getBuiltinModule("node:readline");
    for (const stream of ["stdout", "stderr"] as const) {
      createInterface(child[stream]).on("line", (line) => this.print(stream, this.withoutSecrets(line)));
    }
    const [status] = await once(child, "close").finally(() =>
      this.stopped.removeEventListener("abort", stop),
    );
    this.stopped.throwIfAborted();
    return status === 0;
  }

  /** Only a URL's origin is kept, since some indexes have their token in the path or the query. */
  private withoutSecrets(line: string): string {
    const originOf = (url: string) => {
      const parsed = URL.canParse(url) ? new URL(url) : undefined;
      return parsed ? `${parsed.protocol}//${parsed.host}/...` : "(a URL)";
    };
    const plain = line
      .replace(/\b[a-z][a-z+]{1,20}:\/\/\S+/gi, originOf)
      .replace(/(?<=url: |broken by .*: )\/\S+/g, "/...");
    return this.secrets.reduce((text, secret) => text.replaceAll(secret, "****"), plain);
  }
}
