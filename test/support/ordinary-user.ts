import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { MAIN } from "./world.ts";

const NOBODY = 65534;
const CHECKOUT = dirname(dirname(MAIN));
const SQLITE = "node_modules/@photostructure/sqlite";
const INSTALLED = [
  "package.json",
  "dist",
  ...["package.json", "dist", `prebuilds/linux-${process.arch}`].map((part) => `${SQLITE}/${part}`),
  "node_modules/node-gyp-build",
];

const isRoot = process.getuid() === 0;
export const ordinaryUid = isRoot ? NOBODY : process.getuid();

/** Hands the world, with all that is in it by now, to an ordinary user, who then runs its servers. */
export function asOrdinaryUser(world) {
  if (!isRoot) return;
  // The checkout, and a Node from a version manager, may lie in root's own home folder.
  const copy = join(world.root, "installed");
  mkdirSync(copy);
  for (const part of INSTALLED)
    cpSync(realpathSync(join(CHECKOUT, part)), join(copy, part), { recursive: true });
  const node = join(copy, "node");
  if (!process.execPath.startsWith("/usr/")) cpSync(process.execPath, node);
  execFileSync("chown", ["-hR", `${NOBODY}:${NOBODY}`, world.root]);
  world.command = [
    ...["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"],
    existsSync(node) ? node : process.execPath,
    join(copy, "dist/main.js"),
  ];
}
