import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { attempt } from "../../src/core/errors.ts";
import { ProcessTree, processTable } from "../../src/infra/processes/processes.ts";
import { PID_FILE } from "../../src/runtime/files/session-folder.ts";
import { Dice } from "./kill-dice.ts";
import { kill } from "./processes.ts";

// A server costs the most to replace.
const VICTIMS = ["worker", "supervisor", "server", "worker", "supervisor"];
const SHARE_OF_CALLS = 0.6;
const DURATIONS_KEPT = 20;
const REPORT_EVERY = 50;
const AT_WRITE = join(import.meta.dirname, "kill-at-write.cjs");
const FIRST_GUESS_OF_WRITES = 8;

/** Kills workers, supervisors and servers in turn, each at a random moment of a call that uses it, and commands as they write. */
export class Killer {
  /** It includes the kills that are set aside for commands under way, and `noted` does not. */
  count = 0;
  noted = 0;
  /** By what the client was doing, then by victim. */
  tally = {};
  durations = new Map();
  /** By activity: how many writes its last whole command made. */
  writes = new Map();

  constructor(world, seed, wanted) {
    this.world = world;
    this.dice = new Dice(`${seed} killer`);
    this.wanted = wanted;
  }

  get isDone() {
    return this.count >= this.wanted;
  }

  /** The moment is drawn from how long such calls have taken, so it falls inside them on any machine. */
  async during(activity, client, work) {
    const durations = this.durations.get(activity) ?? [];
    const delay = 1.1 * this.dice.fraction() * (this.dice.pick(durations) ?? 20);
    const isArmed = !this.isDone && this.dice.fraction() < SHARE_OF_CALLS;
    const strike = isArmed && sleep(delay).then(() => this.strike(activity, client));
    const began = performance.now();
    try {
      const result = await work();
      // A retry mostly waits for its key, which says nothing of the work.
      if (!client.isRetrying)
        this.durations.set(activity, [...durations, performance.now() - began].slice(-DURATIONS_KEPT));
      return result;
    } finally {
      await strike;
    }
  }

  /** Runs a command in the client's project. Gives its JSON and its `stderr`, or nothing if it was killed. */
  async command(activity, client, args) {
    const isArmed = !this.isDone && this.dice.fraction() < SHARE_OF_CALLS;
    const fatal = isArmed ? 1 + this.dice.below(this.writes.get(activity) ?? FIRST_GUESS_OF_WRITES) : 0;
    const run = async () => {
      const { command, args: all, env } = this.world.launch([...args, "--json"], { KILL_AT_WRITE: fatal });
      const options = { env, cwd: client.project, stdio: ["ignore", "pipe", "pipe", "pipe"] };
      const child = spawn(command, ["--require", AT_WRITE, ...all], options);
      return Promise.all([once(child, "close"), ...child.stdio.slice(1).map(text)]);
    };
    // Its kill is set aside, so that no other client takes the last one meanwhile.
    if (isArmed) this.count++;
    const [[, signal], stdout, stderr, writes] = await (isArmed ? run() : this.during(activity, client, run));
    if (isArmed) this.count--;
    if (signal === "SIGKILL") return this.note(activity, "command");
    this.writes.set(activity, Number(writes));
    return { ...JSON.parse(stdout), stderr };
  }

  strike(activity, client) {
    const victim = VICTIMS[this.count % VICTIMS.length];
    const pid = !this.isDone && this[victim](client);
    if (!pid) return;
    kill(pid);
    if (victim === "server") client.agent = undefined;
    this.note(activity, victim);
  }

  note(activity, victim) {
    this.count++;
    if (++this.noted % REPORT_EVERY === 0) console.log(`${this.noted} kills`);
    this.tally[activity] ??= { worker: 0, supervisor: 0, server: 0, command: 0 };
    this.tally[activity][victim]++;
  }

  server({ agent }) {
    return agent?.pid;
  }

  supervisor({ session }) {
    const noted = attempt(() =>
      readFileSync(join(this.world.home, "sessions", session.id, PID_FILE), "utf8"),
    );
    const [pid, startTime] = noted?.split(" ") ?? [];
    const stat = pid && processTable.stat(Number(pid));
    return stat && stat.startTime === startTime && !stat.isZombie ? stat.pid : undefined;
  }

  /** A worker is a child of the launcher that leads a process group. The shell that one drives counts too. */
  worker(client) {
    const supervisor = this.supervisor(client);
    if (!supervisor) return undefined;
    const tree = new ProcessTree(supervisor).list();
    const launcher = tree[client.session.sandbox === "bubblewrap" ? 2 : 1];
    const live = tree.filter(({ isZombie }) => !isZombie);
    const workers = live.filter(({ pid, parent, group }) => parent === launcher?.pid && group === pid);
    const shells = live.filter(
      ({ pid, parent }) =>
        workers.some((worker) => worker.pid === parent) &&
        attempt(() => readFileSync(`/proc/${pid}/comm`, "utf8")) === "bash\n",
    );
    return this.dice.pick([...workers, ...shells])?.pid;
  }
}
