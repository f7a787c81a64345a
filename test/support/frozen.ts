/** What each release leaves in test/fixtures, for every later build to open. */
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir, hostname } from "node:os";
import { dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { filesUnder } from "./folders.ts";
import { python, succeeds } from "./programs.ts";
import { MAIN } from "./world.ts";

// A handoff records the host's name.
const NAMELESS = `require("node:os").hostname = () => "frozen-host"; require("node:module").syncBuiltinESMExports();`;

/** A folder with one archive for each version. */
class Shelf {
  constructor(name) {
    this.folder = fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));
  }

  names() {
    return readdirSync(this.folder).filter((name) => name.endsWith(".tar.gz"));
  }

  /** `names` are in the world's root, and `facts` are what `unpack` returns. */
  freeze(world, names, facts) {
    const { version } = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8"));
    const archive = join(this.folder, `${version}.tar.gz`);
    if (existsSync(archive))
      throw new Error(`${archive} exists. Delete it only if ${version} was never released.`);
    writeFileSync(join(world.root, "facts.json"), JSON.stringify(facts));
    const all = [...names, "facts.json"];
    const personal = [homedir(), dirname(dirname(MAIN)), python, `"${hostname()}"`].filter(
      (text) => text !== "/" && !text.startsWith("/usr/"),
    );
    const telling = filesUnder(world.root)
      .filter((path) => all.includes(relative(world.root, path).split("/")[0]))
      .filter((path) => personal.some((text) => readFileSync(path).includes(text)));
    expect(telling, `files that hold one of ${personal}`).toEqual([]);
    const leftOut = ["--exclude=*.db-shm", "--exclude=socket.*", "--exclude=supervisor.pid"];
    const nobody = ["--owner=0", "--group=0", "--numeric-owner"];
    execFileSync("tar", ["-czf", archive, ...nobody, ...leftOut, "-C", world.root, ...all]);
  }

  unpack(name, folder) {
    execFileSync("tar", ["-xzf", join(this.folder, name), "--no-same-owner", "-C", folder]);
    return JSON.parse(readFileSync(join(folder, "facts.json"), "utf8"));
  }
}

export const HOMES = new Shelf("homes");
export const CLUSTERS = new Shelf("clusters");

/** Its Python is gone with the world, so whoever opens what it stored has another. */
export function makeAnonymous(world) {
  const system = "/usr/bin/python3";
  const base = succeeds(system, "-c", "import venv") ? system : python;
  execFileSync(base, ["-m", "venv", "--without-pip", join(world.root, "python")]);
  world.env.SESSIONWELL_PYTHON = join(world.root, "python/bin/python");
  world.env.PATH = `/usr/bin:/bin:${dirname(process.execPath)}`;
  world.env.NODE_OPTIONS = `--require ${world.write("nameless.cjs", NAMELESS)}`;
}

/** Takes out of a home what is no data: the copy of the program, the name of this machine and the id of this boot. */
export function leaveMachine(world, home) {
  rmSync(join(world.root, home, "runtime"), { recursive: true });
  rmSync(join(world.root, home, "machine-v1"), { recursive: true, force: true });
  const clock = join(world.root, home, "clock-v1");
  if (existsSync(clock)) writeFileSync(clock, readFileSync(clock, "utf8").replace(/^\S+/, "an-earlier-boot"));
}
