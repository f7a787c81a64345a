import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { postgresFolder, serverProgram, succeeds } from "../../scripts/services/programs.mjs";
import { findProgram } from "../../src/device/local/programs.ts";
import { RUN_ONCE } from "../../src/workers/run-once.ts";

/** Set by .ci/run, which installs everything: there, a missing program is a failure. */
const mayNotSkip = process.env.SESSIONWELL_TEST_NO_SKIPS === "1";

export { postgresFolder, succeeds };

function realPython(command) {
  const { status, stdout } = spawnSync(command, ["-c", "import sys; print(sys.executable)"], {
    encoding: "utf8",
  });
  return status === 0 ? stdout.trim() : undefined;
}

/** Resolved here, since a version manager's shim does not work under a temporary HOME. */
export const python = realPython(process.env.SESSIONWELL_TEST_PYTHON ?? "python3");
export const oldestPython = realPython(process.env.SESSIONWELL_TEST_OLDEST_PYTHON ?? "python3.9");
export const uv =
  process.env.SESSIONWELL_TEST_UV ??
  spawnSync("sh", ["-c", "command -v uv"], { encoding: "utf8" }).stdout.trim();

/** Only the copies that .ci/tools installed: one on PATH is someone's own, of any version. */
export function clientProgram(name) {
  const folder = process.env.SESSIONWELL_TEST_CLIENTS;
  const program = folder && join(folder, "node_modules/.bin", name);
  return program && existsSync(program) ? program : undefined;
}

/** The folder of the MCP conformance suites, and the Node 22 that the newer one needs. */
export const conformance = {
  folder: process.env.SESSIONWELL_TEST_CONFORMANCE,
  node: process.env.SESSIONWELL_TEST_NODE22,
};

const landlockAbi = "import ctypes; assert ctypes.CDLL(None).syscall(444, 0, 0, 1) >= 3";
const isLinux = process.platform === "linux";

function hasModule(name) {
  return succeeds(python, "-c", `import importlib.util as u; assert u.find_spec("${name}")`);
}

const REQUIREMENTS = {
  linux: ["Linux", () => isLinux],
  root: ["root, to run as two users", () => process.getuid() === 0],
  bubblewrap: [
    "a bubblewrap that works",
    () => succeeds("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"),
  ],
  curl: ["curl", () => succeeds("curl", "--version")],
  sqlite3: ["the sqlite3 program", () => succeeds("sqlite3", "--version")],
  openssl: ["openssl", () => succeeds("openssl", "version")],
  postgres: ["PostgreSQL", () => succeeds(`${postgresFolder}/initdb`, "--version")],
  cluster: [
    "nats-server, SeaweedFS and PostgreSQL",
    () => ["nats-server", "weed", "initdb"].every(serverProgram),
  ],
  chromium: ["Chromium", () => findProgram("chromium")],
  git: ["git", () => succeeds("git", "--version")],
  landlock: ["a kernel with Landlock", () => isLinux && succeeds(python, "-c", landlockAbi)],
  ...Object.fromEntries(
    ["pandas", "matplotlib", "tqdm", "IPython", "pytest", "psycopg2"].map((name) => [
      name,
      [name, () => hasModule(name)],
    ]),
  ),
  ...Object.fromEntries(
    Object.entries(RUN_ONCE).map(([name, { tools }]) => [name, [tools[0], () => tools.some(findProgram)]]),
  ),
  ...Object.fromEntries(
    ["claude", "codex", "mcp-inspector"].map((name) => [
      name,
      [`the ${name} that .ci/tools installs`, () => clientProgram(name) !== undefined],
    ]),
  ),
  conformance: [
    "the conformance suites that .ci/tools installs",
    () => Object.values(conformance).every((path) => path && existsSync(path)),
  ],
  pip: ["pip", () => hasModule("pip")],
  uv: ["uv", () => uv !== "" && succeeds(uv, "--version")],
  npm: ["npm", () => succeeds("npm", "--version")],
  oldestPython: ["Python 3.9", () => oldestPython !== undefined],
};
const known = new Map();

export function has(name) {
  if (!known.has(name)) known.set(name, Boolean(REQUIREMENTS[name][1]()));
  return known.get(name);
}

/** Skips the test, saying why, on a machine that lacks something. */
export function needs(context, ...names) {
  for (const name of names) {
    const [what] = REQUIREMENTS[name];
    if (has(name)) continue;
    if (mayNotSkip) throw new Error(`This test needs ${what}, and may not be skipped here.`);
    console.warn(`Skipped "${context.task.name}": it needs ${what}.`);
    context.skip(`needs ${what}`);
  }
}
