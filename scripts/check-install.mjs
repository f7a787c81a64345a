// Types the README's one line with a tarball and with a git URL, empties npx's cache, and then uses what is left.
// It works on a copy of the working tree, in temporary homes, and leaves dist/ alone.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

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
  return {
    PATH: `${home}/.local/bin:${process.env.PATH}`,
    HOME: home,
    CODEX_HOME: join(home, "codex"),
    ...own,
  };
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

/** npx's folder lies in npm's cache, so each user gets a cache that shares only the downloads. */
async function install(name, settings, ...what) {
  const user = newUser(name);
  const cache = join(user.HOME, ".npm");
  mkdirSync(cache);
  const downloads = join(settings.npm_config_cache, "_cacache");
  if (existsSync(downloads)) symlinkSync(downloads, join(cache, "_cacache"));
  const env = { ...user, ...settings, npm_config_cache: cache };
  const said = await run(user.HOME, env, "npx", "-y", ...what, "setup", "--yes", "--client", "claude-code");
  assert.match(said, /\nok +session .*ask the agent:\n.+$/s);
  rmSync(join(cache, "_npx"), { recursive: true });

  const packages = join(user.SESSIONWELL_HOME, "program/current/node_modules");
  assert.match(readFileSync(join(packages, "sessionwell/dist/THIRD-PARTY-LICENSES.txt"), "utf8"), /^zod \d/m);
  assert(!existsSync(join(packages, "@photostructure/sqlite/build")), "The SQLite driver was compiled.");
  await useAsClient(user);
  console.log(`One line installs from ${name}, and the install outlives npx's cache.`);
  return user;
}

/** Starts the server and a hook as Claude Code's files say. */
async function useAsClient({ HOME, PATH, CLAUDE_CONFIG_DIR }) {
  const read = (name) => JSON.parse(readFileSync(join(CLAUDE_CONFIG_DIR, name), "utf8"));
  const { command, args, env } = read(".claude.json").mcpServers.sessionwell;
  const client = new Client({ name: "check-install", version: "0" });
  await client.connect(new StdioClientTransport({ command, args, env: { HOME, PATH, ...env }, cwd: HOME }));
  const listed = await client.callTool({ name: "session_list", arguments: {} }).finally(() => client.close());
  assert.deepEqual(listed.structuredContent.sessions, []);

  const hook = read("settings.json").hooks.SessionEnd[0].hooks[0].command;
  const event = JSON.stringify({ session_id: "chat", hook_event_name: "SessionEnd" });
  await run(HOME, { HOME, PATH }, "sh", "-c", `echo '${event}' | ${hook}`);
  assert(existsSync(join(env.SESSIONWELL_HOME, "hooks-v1")), "The hook did nothing.");
}

async function fromPack(settings, author) {
  symlinkSync(join(checkout, "node_modules"), join(source, "node_modules"));
  const tarball = await run(source, { ...author, ...settings }, "npm", "pack", "--silent");
  const user = await install("a tarball", settings, `file:${join(source, tarball)}`);
  assert.match(await run(user.HOME, user, "sessionwell", "demo"), /Every step above was checked/);
}

async function fromGit(settings) {
  const user = await install("git", settings, "--allow-git=all", `git+${pathToFileURL(source)}`);
  await run(user.HOME, user, "sessionwell", "setup", "--remove", "--purge", "--yes");
  for (const path of [".local/bin/sessionwell", "state"])
    assert(!existsSync(join(user.HOME, path)), `${path} is left.`);
}

try {
  const user = newUser("author");
  const [settings] = await Promise.all([npmSettings(), commitWorkingTree(user)]);
  const outcomes = await Promise.allSettled([fromPack(settings, user), fromGit(settings)]);
  for (const { reason } of outcomes.filter(({ status }) => status === "rejected")) {
    console.error(reason.message, reason.stdout ?? "");
    process.exitCode = 1;
  }
} finally {
  rmSync(root, { recursive: true, force: true });
}
