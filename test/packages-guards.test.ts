import { spawnSync } from "node:child_process";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { findPaths } from "../src/runtime/programs/programs.ts";
import { python } from "./support/programs.ts";
import { MAIN, newWorld } from "./support/world.ts";

const [NPM_GUARD] = findPaths(dirname(MAIN), "runtime-*/npm-guard.cjs");
const PIP_GUARD = fileURLToPath(new URL("../src/workers/python/guarded_pip.py", import.meta.url));

function runAmong(files, program, args) {
  const world = newWorld();
  for (const [path, text] of Object.entries(files)) world.write(`project/${path}`, text);
  return spawnSync(program, args(world.project), { cwd: world.project, env: world.env, encoding: "utf8" });
}

const NPM = {
  "package.json": '{"version":"99.0.0"}',
  "node_modules/npm-package-arg.js": "module.exports = () => ({ registry: true })",
  "bin/npm-cli.js": 'require("net").connect("absent.sock"); console.log("went on")',
};
const PACOTE = { "node_modules/pacote.js": "exports.manifest = async () => ({})" };

test.for([
  ["it has no pacote", NPM],
  ["it is older than 9", { ...NPM, ...PACOTE, "package.json": '{"version":"8.19.4"}' }],
  ["it fetches in an unknown way", { ...NPM, ...PACOTE }],
  [
    "may not start true",
    { ...NPM, ...PACOTE, "bin/npm-cli.js": 'require("child_process").execFileSync("true")' },
  ],
])("an unknown npm is stopped: %s", ([reason, files]) => {
  const ended = runAmong(files, process.execPath, () => ["--require", NPM_GUARD, "bin/npm-cli.js"]);
  expect(ended).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining(reason) });
});

const PIP = { "pip/__init__.py": "", "pip/__main__.py": "print('went on')" };
const UNUSED_HOOK = {
  "pip/_internal/commands/install.py": "",
  "pip/_internal/exceptions.py": "class InstallationError(Exception): pass",
  "pip/_internal/req/req_install.py": "class InstallRequirement: pass",
  "pip/_internal/req/constructors.py": "def install_req_from_req_string(text): pass",
};

test.for([
  ["ModuleNotFoundError", PIP],
  ["it takes a URL", { ...PIP, ...UNUSED_HOOK }],
])("an unknown pip is stopped: %s", ([reason, files]) => {
  // The guard makes a folder under sys.prefix, which is the staging folder's environment in an install.
  const start = `import runpy, sys; sys.prefix = "."; runpy.run_path(${JSON.stringify(PIP_GUARD)})`;
  const ended = runAmong(files, python, (folder) => ["-I", "-B", "-c", start, join(folder, "pip")]);
  expect(ended).toMatchObject({
    status: 1,
    stdout: "",
    stderr: expect.stringContaining(`cannot be kept to the index (${reason}`),
  });
});
