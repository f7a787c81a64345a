import { resolve } from "node:path";
import { findPaths } from "../../src/runtime/programs/programs.ts";
import { compileRuntime } from "../../src/runtime/python/bytecode.ts";
import { installationOf } from "../../src/runtime/python/installations.ts";
import { buildStandIn, isStandIn, STAND_IN_DIST } from "./macos/stand-in.ts";
import { python } from "./programs.ts";

/** Once for the whole run. Each of some hundreds of new homes would otherwise compile its own copy. */
export default async function compileOnce(project) {
  const forStandIn = isStandIn || project.name === "macos";
  if (forStandIn) buildStandIn();
  for (const runtime of python ? findPaths(forStandIn ? STAND_IN_DIST : resolve("dist"), "runtime-*") : [])
    await compileRuntime(runtime, installationOf(python));
}
