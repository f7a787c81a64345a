import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePorts, postgresFolder, succeeds } from "./programs.mjs";

export const PASSWORD = "walrus-Tusk-7391";
const NOBODY = 65534;
const program = (name) => join(postgresFolder, name);

/** A real PostgreSQL on loopback, in a folder of its own. */
export class Postgres {
  static async start(password = PASSWORD) {
    const postgres = new Postgres(password);
    [postgres.port] = await freePorts(1);
    postgres.url = `postgres://team:${encodeURIComponent(password)}@127.0.0.1:${postgres.port}/postgres`;
    await postgres.resume();
    return postgres;
  }

  constructor(password) {
    this.folder = mkdtempSync(join(tmpdir(), "sw-test-pg-"));
    // It refuses to run as root.
    const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
    if (user.uid) chownSync(this.folder, NOBODY, NOBODY);
    this.options = { cwd: this.folder, env: {}, ...user };
    writeFileSync(join(this.folder, "password"), password, { mode: 0o644 });
    // Like most real ones, it does not sort text by its bytes.
    const english = ["-E", "UTF8", "--locale-provider", "icu", "--icu-locale", "en"];
    const access = ["-U", "team", "-A", "scram-sha-256", "--pwfile", "password"];
    execFileSync(program("initdb"), ["-N", ...access, ...english, "data"], this.options);
  }

  async resume() {
    const args = ["-F", "-D", "data", "-h", "127.0.0.1", "-k", "", "-p", this.port, "-N", "300"];
    this.server = spawn(program("postgres"), args, { ...this.options, stdio: "ignore" });
    this.closed = once(this.server, "close");
    while (!succeeds(program("pg_isready"), "-h", "127.0.0.1", "-p", this.port)) {
      if (this.server.exitCode !== null) throw new Error("PostgreSQL did not start.");
      await sleep(20);
    }
  }

  /** SIGINT is an orderly stop, and SIGQUIT a crash. */
  async stop(signal = "SIGQUIT") {
    this.server.kill(signal);
    await this.closed;
  }

  /** Stops every process of the server where it is, and returns what lets them go on. */
  freeze() {
    this.server.kill("SIGSTOP");
    const children = execFileSync("pgrep", ["-P", this.server.pid], { encoding: "utf8" }).trim().split("\n");
    const signal = (name) => succeeds("sh", "-c", `kill -${name} ${this.server.pid} ${children.join(" ")}`);
    signal("STOP");
    return () => signal("CONT");
  }

  async dispose() {
    await this.stop();
    rmSync(this.folder, { recursive: true, force: true });
  }
}

/** The rows, each as a line of text. */
export function psql(url, text) {
  const args = ["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", text, url];
  return execFileSync(program("psql"), args, { encoding: "utf8", env: {} }).trim();
}

/** The URL of a new, empty database on the same server. */
export function newDatabase(url, options = "") {
  const name = `t${randomUUID().replaceAll("-", "")}`;
  psql(url, `create database ${name} ${options}`);
  return url.replace(/[^/]*$/, name);
}
