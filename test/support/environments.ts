import { execFileSync } from "node:child_process";
import { chmodSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { python } from "./programs.ts";

/** Makes a virtual environment, and returns its site-packages. Both paths are relative to the world's root. */
export function makeVenv(world, path = "project/.venv", ...options) {
  const folder = join(world.root, path);
  execFileSync(python, ["-m", "venv", "--without-pip", ...options, folder], { env: world.env });
  return join(path, "lib", readdirSync(join(folder, "lib"))[0], "site-packages");
}

export function writeScript(world, path, lines) {
  // It may be a link to the machine's own program, which must not be written through.
  rmSync(join(world.root, path), { force: true });
  const script = world.write(path, `#!/bin/sh\n${lines}\n`);
  chmodSync(script, 0o755);
  return script;
}
