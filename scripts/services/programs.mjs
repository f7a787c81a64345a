import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, realpathSync } from "node:fs";
import { connect, createServer } from "node:net";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const DEBIANS_POSTGRES = "/usr/lib/postgresql";
const START_MS = 60_000;

/** Debian keeps servers off an ordinary user's PATH. */
export function serverProgram(name) {
  const versions = existsSync(DEBIANS_POSTGRES) ? readdirSync(DEBIANS_POSTGRES) : [];
  const folders = [
    ...(process.env.PATH ?? "").split(":"),
    "/usr/sbin",
    ...versions.map((version) => join(DEBIANS_POSTGRES, version, "bin")),
  ];
  return folders.map((folder) => join(folder, name)).find(existsSync);
}

export const postgresFolder = dirname(realpathSync(serverProgram("initdb") ?? "/"));

export function succeeds(program, ...args) {
  return spawnSync(program, args, { stdio: "ignore" }).status === 0;
}

export async function freePorts(count) {
  const probes = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(probes.map((probe) => once(probe, "listening")));
  const ports = probes.map((probe) => probe.address().port);
  await Promise.all(probes.map((probe) => once(probe.close(), "close")));
  return ports;
}

/** Of a child that has just been started. Where it ends without a line, its exit code. */
export async function firstLineOf(child) {
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), once(child, "close")]);
  return line;
}

export function isListening(port) {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** A server that can be stopped, frozen and started again. `isReady` is asked until it says yes. */
export class Service {
  constructor(name, args, options, isReady) {
    const program = serverProgram(name);
    if (!program)
      throw new Error(`${name} is not on PATH. On Debian, eval "$(.ci/tools)" installs and finds it.`);
    Object.assign(this, { name, program, args, options, isReady });
  }

  async resume() {
    this.server = spawn(this.program, this.args, { ...this.options, stdio: "ignore" });
    this.closed = once(this.server, "close");
    const giveUp = performance.now() + START_MS;
    while (!(await this.isReady())) {
      if (this.server.exitCode !== null || performance.now() > giveUp) {
        await this.stop();
        throw new Error(`${this.name} did not start.`);
      }
      await sleep(50);
    }
    return this;
  }

  async stop(signal = "SIGKILL") {
    this.server.kill(signal);
    await this.closed;
  }

  /** Returns what lets it go on. */
  freeze() {
    this.server.kill("SIGSTOP");
    // Until one thread has taken the signal, the others still answer.
    const state = () => execFileSync("ps", ["-o", "state=", "-p", String(this.server.pid)]).toString();
    while (!state().includes("T"));
    return () => this.server.kill("SIGCONT");
  }
}
