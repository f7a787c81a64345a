import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { postgresFolder, serverProgram, succeeds } from "../../scripts/services/programs.mjs";
import { findProgram } from "../../src/runtime/programs/programs.ts";
import { RUN_ONCE } from "../../src/workers/run-once.ts";
import { isStandIn } from "./macos/stand-in.ts";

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
export const torchPython = process.env.SESSIONWELL_TEST_TORCH_PYTHON;
export const uv =
  process.env.SESSIONWELL_TEST_UV ??
  spawnSync("sh", ["-c", "command -v uv"], { encoding: "utf8" }).stdout.trim();

/** The headless shell is Chromium's engine without its windows, whose drawing takes most of a page test's CPU time. */
export const browserProgram = findProgram("chromium-headless-shell") ?? findProgram("chromium");

const testBash = process.env.SESSIONWELL_TEST_BASH;
export const pathWithTestBash = (testBash ? `${dirname(testBash)}:` : "") + process.env.PATH;
/** The major version of the bash that sessions get. */
export const bashVersion = Number(
  spawnSync(testBash ?? "bash", ["-c", "echo $BASH_VERSINFO"], { encoding: "utf8" }).stdout,
);

const NOBODY = 65534;
const isRoot = process.getuid() === 0;
export const ordinaryUid = isRoot ? NOBODY : process.getuid();
/** Goes before a command. */
export const AS_ORDINARY_USER = isRoot
  ? ["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"]
  : [];

let foundForOrdinaryUser: string | undefined;

/** The tests' own Python if an ordinary user can run it, which one in root's home folder rules out. */
export function ordinaryPython() {
  const onPath = [...process.env.PATH.split(":"), "/usr/bin"].map((folder) => join(folder, "python3"));
  const check = "import ctypes, sys; assert sys.version_info >= (3, 9); print(sys.executable)";
  for (const candidate of [python, ...onPath].filter((path) => path && existsSync(path))) {
    if (foundForOrdinaryUser) break;
    // Through env, since setpriv still has root's rights when it looks for its program.
    const [program, ...args] = [...AS_ORDINARY_USER, "env", candidate, "-I", "-c", check];
    const { status, stdout } = spawnSync(program, args, { encoding: "utf8", cwd: "/" });
    if (status === 0) foundForOrdinaryUser = stdout.trim();
  }
  return foundForOrdinaryUser;
}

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
const hasLandlock = () => isLinux && succeeds(python, "-c", landlockAbi);
const LACKED_ON_PURPOSE = isStandIn ? ["linux", "bubblewrap", "landlock"] : [];

export function hasModule(name, interpreter = python) {
  return succeeds(interpreter, "-c", `import importlib.util as u; assert u.find_spec("${name}")`);
}

/** The sandbox that shares the host's file system. A test of it runs under Seatbelt on a Mac, and as on one. */
export const SHARING_SANDBOX = isLinux && !isStandIn ? "landlock" : "seatbelt";

const REQUIREMENTS = {
  linux: ["Linux", () => isLinux && !isStandIn],
  lsof: ["lsof", () => succeeds("lsof", "-v")],
  root: ["root, to run as two users", () => isRoot],
  ordinaryUser: ["a Python that an ordinary user can run, and setpriv", ordinaryPython],
  bubblewrap: [
    "a bubblewrap that works",
    () => succeeds("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"),
  ],
  mounts: ["a mount namespace of its own", () => succeeds("unshare", "--mount", "true")],
  fuse: [
    "root, /dev/fuse, bindfs and ntfs-3g",
    () => isRoot && succeeds("sh", "-c", "bindfs --version && mkntfs --version && : </dev/fuse"),
  ],
  seatbelt: [
    "Seatbelt",
    () => isStandIn || succeeds("/usr/bin/sandbox-exec", "-p", "(version 1)(allow default)", "/usr/bin/true"),
  ],
  curl: ["curl", () => succeeds("curl", "--version")],
  sqlite3: ["the sqlite3 program", () => succeeds("sqlite3", "--version")],
  openssl: ["openssl", () => succeeds("openssl", "version")],
  postgres: ["PostgreSQL", () => succeeds(`${postgresFolder}/initdb`, "--version")],
  cluster: [
    "Linux, nats-server, SeaweedFS and PostgreSQL",
    () => isLinux && ["nats-server", "weed", "initdb"].every(serverProgram),
  ],
  chromium: ["Chromium", () => browserProgram],
  gcc: ["gcc", () => succeeds("gcc", "--version")],
  git: ["git", () => succeeds("git", "--version")],
  landlock: ["a kernel with Landlock", hasLandlock],
  standIn: ["a kernel with Landlock, to stand in for Seatbelt", hasLandlock],
  ...Object.fromEntries(
    [
      "pandas",
      "matplotlib",
      "tqdm",
      "IPython",
      "pytest",
      "pytest_cov",
      "nbclient",
      "psycopg2",
      "plotly",
      "jinja2",
      "sklearn",
      "numba",
      "duckdb",
      "pydantic",
      "openpyxl",
    ].map((name) => [name, [name, () => hasModule(name)]]),
  ),
  ...Object.fromEntries(
    Object.entries(RUN_ONCE).map(([name, { tools }]) => [name, [tools[0], () => tools.some(findProgram)]]),
  ),
  ...Object.fromEntries(
    ["claude", "codex", "gemini", "mcp-inspector"].map((name) => [
      name,
      [`the ${name} that .ci/tools installs`, () => clientProgram(name) !== undefined],
    ]),
  ),
  conformance: [
    "the conformance suites that .ci/tools installs",
    () => Object.values(conformance).every((path) => path && existsSync(path)),
  ],
  condaNode: [
    "the Node of conda that .ci/tools installs",
    () => conformance.node && existsSync(conformance.node),
  ],
  pip: ["pip", () => hasModule("pip")],
  uv: ["uv", () => uv !== "" && succeeds(uv, "--version")],
  npm: ["npm", () => succeeds("npm", "--version")],
  torch: ["the Python with torch that .ci/tools installs", () => torchPython && existsSync(torchPython)],
  oldestPython: ["Python 3.9", () => oldestPython !== undefined],
};
const known = new Map();

export function has(name) {
  if (!known.has(name)) known.set(name, Boolean(REQUIREMENTS[name][1]()));
  return known.get(name);
}

/** Skips the test, saying why, on a machine that lacks something. */
export function needs(context, ...names) {
  for (const name of names)
    if (LACKED_ON_PURPOSE.includes(name) || !has(name)) skipFor(context, REQUIREMENTS[name][0]);
}

export function skipFor(context, what) {
  if (mayNotSkip) throw new Error(`This test needs ${what}, and may not be skipped here.`);
  console.warn(`Skipped "${context.task.name}": it needs ${what}.`);
  context.skip(`needs ${what}`);
}
