import { once } from "node:events";
import { newClusterSettings, startServices } from "../../scripts/services/all.mjs";
import { firstLineOf } from "../../scripts/services/programs.mjs";
import { has } from "./programs.ts";

/** Vitest's global setup, for the project "nats" or with SESSIONWELL_TEST_DEVICE=nats. */
export async function setup(project) {
  const isWanted = project.name === "nats" || process.env.SESSIONWELL_TEST_DEVICE === "nats";
  if (!isWanted || process.env.SESSIONWELL_TEST_SERVICES || !has("cluster")) return undefined;
  const services = await startServices();
  process.env.SESSIONWELL_TEST_SERVICES = JSON.stringify(services.addresses);
  return () => services.dispose();
}

/** A device keeps people apart, so it refuses a weaker sandbox and the host's network. */
export const isOneMachine = process.env.SESSIONWELL_TEST_DEVICE !== "nats";

/** Those of them under which this run's device runs code. */
export function sandboxes(...names) {
  return names.filter((name) => isOneMachine || name === "bubblewrap");
}

/** The one device of a world whose sessions are reached through NATS. It shares the world's home. */
export class NatsDevice {
  /** Undefined unless this run asks for one, and the world names no database of its own. */
  static of(world, env) {
    const { SESSIONWELL_TEST_DEVICE: device, SESSIONWELL_TEST_SERVICES: services } = process.env;
    if (device !== "nats" || !services || "SESSIONWELL_DATABASE_URL" in env) return undefined;
    Object.assign(world.env, newClusterSettings(JSON.parse(services)));
    return new NatsDevice(world);
  }

  constructor(world) {
    this.world = world;
    this.turn = Promise.resolve();
  }

  /** On one machine a server's settings are its sessions', so the device restarts with those of the latest. */
  serve(env) {
    this.turn = this.turn.then(async () => {
      const settings = JSON.stringify({ ...this.world.env, ...env });
      if (settings === this.settings && this.server.exitCode === null && !this.server.signalCode) return;
      await this.stop("SIGHUP");
      this.settings = settings;
      this.server = this.world.spawn(["device", "--json"], { ...this.project(), ...env });
      this.ended = once(this.server, "close");
      this.server.stderr.resume();
      await firstLineOf(this.server);
    });
    return this.turn;
  }

  /** A device takes none by default. */
  project() {
    return { SESSIONWELL_PROJECT: this.world.env.SESSIONWELL_PROJECT ?? this.world.project };
  }

  async stop(signal = "SIGKILL") {
    this.server?.kill(signal);
    await this.ended;
  }
}
