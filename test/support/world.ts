import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, realpathSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { afterAll, afterEach, beforeAll, onTestFinished } from "vitest";
import { removeTree } from "../../src/infra/files/trees.ts";
import { killStrays } from "../../src/infra/processes/processes.ts";
import { Agent } from "./agent.ts";
import { SupervisorClocks } from "./clock.ts";
import { isStandIn, STAND_IN_DIST } from "./macos/stand-in.ts";
import { NatsDevice } from "./nats-device.ts";
import { newDatabase } from "./postgres.ts";
import { kill, processesMentioning } from "./processes.ts";
import { pathWithTestBash, python } from "./programs.ts";
import { hasSandbox } from "./sandboxes.ts";

const DIST = isStandIn ? STAND_IN_DIST : fileURLToPath(new URL("../../dist", import.meta.url));
export const MAIN = join(DIST, "main.js");
// A Mac's own temp folder, /private/var/folders/xx/…/T, has 56 characters.
const ROOT_PREFIX = isStandIn ? "sw-test-".padEnd(60, "x") : "sw-test-";
const POSTGRES = process.env.SESSIONWELL_TEST_POSTGRES_URL;
/** For a test of SQLite's own files, whichever database the run uses. */
export const ON_SQLITE = { SESSIONWELL_DATABASE_URL: "" };

/** Without it, a server on a machine with no sandbox would refuse every run. */
export const UNCONFINED_IF_NEED_BE = hasSandbox() ? {} : { SESSIONWELL_SANDBOX: "none" };

/** A temporary user, with a home folder, a project and a clean environment. */
export class World {
  constructor(env = {}) {
    this.root = realpathSync(mkdtempSync(join(tmpdir(), ROOT_PREFIX)));
    this.userHome = join(this.root, "user");
    this.home = join(this.root, "state");
    this.project = join(this.root, "project");
    this.claude = join(this.root, "claude");
    for (const folder of [this.userHome, this.project, this.claude]) mkdirSync(folder);
    /** Codex and Gemini CLI find theirs through HOME. Those folders do not exist until a test makes them. */
    this.agentHomes = {
      "claude-code": this.claude,
      codex: join(this.userHome, ".codex"),
      gemini: join(this.userHome, ".gemini"),
    };
    this.command = [process.execPath, MAIN];
    this.agents = [];
    /** Run in order when the world ends. */
    this.endings = [];
    this.env = {
      PATH: pathWithTestBash,
      HOME: this.userHome,
      CLAUDE_CONFIG_DIR: this.claude,
      SESSIONWELL_HOME: this.home,
      SESSIONWELL_PYTHON: python,
      ...UNCONFINED_IF_NEED_BE,
      ...(POSTGRES && { SESSIONWELL_DATABASE_URL: newDatabase(POSTGRES) }),
      ...env,
    };
    this.device = NatsDevice.of(this, env);
  }

  /** `path` is relative to the world's root. */
  write(path, content) {
    const file = join(this.root, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content);
    return file;
  }

  launch(args, env = {}) {
    const [command, ...prefix] = this.command;
    return { command, args: [...prefix, ...args], env: { ...this.env, ...env }, cwd: this.project };
  }

  spawn(args, env = {}) {
    const { command, args: all, ...options } = this.launch(args, env);
    return spawn(command, all, options);
  }

  async agent(env = {}, options = {}) {
    const [agent] = await Promise.all([
      Agent.connect(this.launch(["mcp"], env), options),
      this.device?.serve(env),
    ]);
    this.agents.push(agent);
    return agent;
  }

  async session(env = {}) {
    return (await this.agent(env)).start();
  }

  async cli(args, { env = {}, input = "" } = {}) {
    await this.device?.serve(env);
    const child = this.spawn(args, env);
    child.stdin.on("error", () => {}).end(input);
    const [stdout, stderr, [status]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, "close"),
    ]);
    return { stdout, stderr, status };
  }

  /** What a command prints with `--json`, refused or not. */
  async json(...args) {
    return JSON.parse((await this.cli([...args, "--json"])).stdout);
  }

  /** The supervisors and sandboxes of this world, whose command lines all name its folders. */
  processes() {
    return processesMentioning(`${this.root}/`);
  }

  supervisorOf(session) {
    return this.processes().find(
      ({ command }) => command.includes("supervisor.cjs") && command.includes(session.id),
    )?.pid;
  }

  /** Kills every process of every session at once. */
  async reboot() {
    for (let left = this.processes(); left.length > 0; left = this.processes()) {
      for (const { pid } of left) kill(pid, "SIGSTOP");
      for (const { pid } of left) kill(pid);
      await sleep(10);
    }
  }

  async dispose() {
    await Promise.all(this.agents.map(({ client }) => client.close()));
    for (const end of this.endings) await end();
    await this.device?.stop();
    const folder = join(this.env.SESSIONWELL_HOME, "sessions");
    const sessions = existsSync(folder) ? readdirSync(folder) : [];
    await this.reboot();
    // Without a pid namespace, a child can outlive its sandbox.
    for (const sessionId of sessions) await killStrays(sessionId);
    await removeTree(this.root);
  }
}

/** A world for one test. */
export function newWorld(env = {}) {
  const world = new World(env);
  onTestFinished(() => world.dispose());
  return world;
}

/** One world and server for a whole file or suite. Read the fields inside a test. */
export function sharedWorld(env = {}, { steersClocks = false } = {}) {
  const shared = {};
  beforeAll(async () => {
    shared.world = new World(env);
    if (steersClocks) shared.clocks = new SupervisorClocks(shared.world);
    shared.agent = await shared.world.agent();
  });
  // A test's own server may have given the device other settings.
  afterEach(() => shared.world.device?.serve({}));
  afterAll(() => shared.world.dispose());
  return shared;
}
