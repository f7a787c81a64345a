import * as z from "zod";
import { defineTool } from "../../core/tool.ts";
import { installResult, languageName, sessionId } from "./shapes.ts";

export const installInput = {
  language: languageName.describe("python3 for pip; node or typescript for npm."),
  package: z.string().trim().min(1).max(300).describe("One registry name; name[extra] and @scope/name work."), // @limit packageCharacters
  session_id: sessionId,
  version: z.string().trim().max(100).optional().describe("Exact, a range, or latest to upgrade."), // @limit versionCharacters
};

export const installPackage = defineTool({
  name: "install_package",
  title: "Install a package",
  description:
    "Install a Python or npm package and its dependencies into one code session, from the person's own registry. " +
    "Use it when an import fails, since pip and npm in execute_code have no network; session_inspect lists what is there already. " +
    "It writes only the workdir, needs no restart, and snapshots keep it. It takes no URL, path or flag, and runs none of the package's code, so Python packages need a wheel. " +
    'Returns installed (name, version, and any version replaced) and a note. After 40 s the answer is state "running": follow its run_id with run_inspect.',
  effect: { destructive: true, idempotent: true, openWorld: true },
  audit: "install",
  input: installInput,
  output: installResult,
  run: ({ runs }, call, input) => runs.install(call, input),
  replay: ({ runs }, call, _input, first) => runs.replay(call, { background: false }, first),
});

export const packageTools = [installPackage];
