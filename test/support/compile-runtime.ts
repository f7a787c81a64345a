import { execFileSync } from "node:child_process";
import { expandStars } from "../../src/device/local/expand-stars.ts";
import { python } from "./programs.ts";

/** Once for the whole run. Each of some hundreds of new homes would otherwise compile its own copy. */
export default function compileRuntime() {
  for (const probe of python ? expandStars("dist", "runtime-*/probe.py") : [])
    execFileSync(python, ["-E", probe]);
}
