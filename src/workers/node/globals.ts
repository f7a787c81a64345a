import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import { DUE, HOOKS } from "./guards.ts";
import type { Interrupts } from "./interrupts.ts";
import type { Modules } from "./modules.ts";

/** Gives cells what a script has besides Node's globals, and returns what rewritten code calls. */
export function installGlobals(modules: Modules, interrupts: Interrupts): { call?: () => unknown } {
  const { filename, module, require } = modules;
  const folder = dirname(filename);
  const ofScript = { require, module, exports: module.exports, __filename: filename, __dirname: folder };
  for (const [name, value] of Object.entries(ofScript))
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  const hooks = {
    call: undefined,
    poll: () => interrupts.poll(),
    meta: { url: pathToFileURL(filename).href, filename, dirname: folder, main: true },
  };
  Object.defineProperty(hooks, "run", { get: () => interrupts.run });
  Object.defineProperty(globalThis, HOOKS, { value: hooks });
  Object.defineProperty(globalThis, DUE, { value: interrupts.due });
  process.argv = [process.execPath, filename];
  // Children and threads would inherit the worker's flags.
  process.execArgv = [];
  return hooks;
}
