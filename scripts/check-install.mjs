// Installs the working tree from `npm pack` and from a git URL, and runs the demo with each command.
// It works on a copy, in temporary prefixes, and leaves dist/ alone.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";

const checkout = fileURLToPath(new URL("..", import.meta.url));
const root = mkdtempSync(join(tmpdir(), "sw-install-"));
const source = join(root, "source");
const REACHES_REGISTRY = /^((https?|no)_proxy|NODE_EXTRA_CA_CERTS|SSL_CERT_FILE)$/i;

async function run(cwd, env, program, ...args) {
  return (await promisify(execFile)(program, args, { cwd, env })).stdout.trim();
}

function newUser(name) {
  const home = join(root, name);
  mkdirSync(home);
  const own = { SESSIONWELL_HOME: join(home, "state"), CLAUDE_CONFIG_DIR: join(home, "claude") };
  return { PATH: process.env.PATH, HOME: home, ...own };
}

/** The registry and cache that `npm ci` has just used. */
async function npmSettings() {
  const ask = (key) => run(checkout, process.env, "npm", "config", "get", key);
  const [registry, cache] = await Promise.all(["registry", "cache"].map(ask));
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => REACHES_REGISTRY.test(name))),
    npm_config_registry: registry,
    npm_config_cache: cache,
    npm_config_prefer_offline: "true",
    npm_config_audit: "false",
    npm_config_update_notifier: "false",
    // npm 12 refuses git URLs otherwise.
    npm_config_allow_git: "all",
  };
}

async function commitWorkingTree(user) {
  const listed = await run(checkout, process.env, "git", "ls-files", "-coz", "--exclude-standard");
  for (const file of listed.split("\0")) {
    if (file && file !== "node_modules" && existsSync(join(checkout, file)))
      cpSync(join(checkout, file), join(source, file));
  }
  const git = (...args) => run(source, user, "git", "-c", "user.name=t", "-c", "user.email=t@t", ...args);
  await git("init");
  await git("add", ".");
  await git("commit", "-m", "The working tree");
}

async function installAndRunDemo(name, settings, ...what) {
  const user = newUser(name);
  const prefix = join(user.HOME, "prefix");
  await run(user.HOME, { ...user, ...settings }, "npm", "install", "-g", "--prefix", prefix, ...what);
  const installed = join(prefix, "lib/node_modules/sessionwell");
  assert.match(readFileSync(join(installed, "dist/THIRD-PARTY-LICENSES.txt"), "utf8"), /^zod \d/m);
  const compiled = join(installed, "node_modules/@photostructure/sqlite/build");
  assert(!existsSync(compiled), "The SQLite driver was compiled.");
  const story = await run(user.HOME, user, join(prefix, "bin/sessionwell"), "demo");
  assert.match(story, /Every step above was checked/);
  console.log(`Installed from ${name}, the command runs the demo.`);
}

async function fromPack(settings, user) {
  symlinkSync(join(checkout, "node_modules"), join(source, "node_modules"));
  const tarball = await run(source, { ...user, ...settings }, "npm", "pack", "--silent");
  await installAndRunDemo("pack", settings, join(source, tarball));
}

try {
  const user = newUser("author");
  const [settings] = await Promise.all([npmSettings(), commitWorkingTree(user)]);
  const outcomes = await Promise.allSettled([
    fromPack(settings, user),
    installAndRunDemo("git", settings, "--install-links", `git+${pathToFileURL(source)}`),
  ]);
  for (const { reason } of outcomes.filter(({ status }) => status === "rejected")) {
    console.error(reason.message, reason.stdout ?? "");
    process.exitCode = 1;
  }
} finally {
  rmSync(root, { recursive: true, force: true });
}
