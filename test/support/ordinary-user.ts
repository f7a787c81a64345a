import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { TestRunner } from "vitest";
import { CHECKOUT } from "./macos/stand-in.ts";
import { AS_ORDINARY_USER, needs, ordinaryPython, ordinaryUid, skipFor } from "./programs.ts";
import { MAIN } from "./world.ts";

const SQLITE = "node_modules/@photostructure/sqlite";
const INSTALLED = [
  "package.json",
  "dist",
  ...["package.json", "dist", `prebuilds/linux-${process.arch}`].map((part) => `${SQLITE}/${part}`),
  "node_modules/node-gyp-build",
];

export { ordinaryUid };

/** Gives the world a copy of the package, which a test may alter, and returns its `dist`. */
export function installInto(world) {
  const copy = join(world.root, "installed");
  mkdirSync(copy);
  for (const part of INSTALLED)
    cpSync(realpathSync(part === "dist" ? dirname(MAIN) : join(CHECKOUT, part)), join(copy, part), {
      recursive: true,
    });
  world.command = [process.execPath, join(copy, "dist/main.js")];
  return join(copy, "dist");
}

/**
 * Hands the world, with all that is in it by now, to an ordinary user, who then runs its servers.
 * Skips the test where that user can run no Python or no Node.
 */
export function asOrdinaryUser(world) {
  if (process.getuid() !== 0) return;
  const { context } = TestRunner.getCurrentTest();
  needs(context, "ordinaryUser");
  // The checkout, and a Node or a Python from a version manager, may lie in root's own home folder.
  if (world.command.at(-1) === MAIN) installInto(world);
  const [setpriv, ...asUser] = AS_ORDINARY_USER;
  const runs = (node) => spawnSync(setpriv, [...asUser, "env", node, "--version"]).status === 0;
  let node = process.execPath;
  if (!runs(node)) {
    node = join(world.root, "installed/node");
    cpSync(process.execPath, node);
  }
  execFileSync("chown", ["-hR", `${ordinaryUid}:${ordinaryUid}`, world.root]);
  if (!runs(node)) skipFor(context, "a Node and a temp folder that an ordinary user can use");
  world.command = [...AS_ORDINARY_USER, node, world.command.at(-1)];
  world.env.SESSIONWELL_PYTHON = ordinaryPython();
}
