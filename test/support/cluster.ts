import { once } from "node:events";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { newClusterSettings, startServices } from "../../scripts/services/all.mjs";
import { firstLineOf } from "../../scripts/services/programs.mjs";
import { kill, processesMentioning } from "./processes.ts";
import { has } from "./programs.ts";
import { Team } from "./team.ts";
import { World } from "./world.ts";

/** A real `sessionwell device`, with a home of its own. */
class DeviceHost {
  constructor(world, name, env) {
    Object.assign(this, { world, name, home: join(world.root, name), log: "" });
    this.env = { SESSIONWELL_HOME: this.home, SESSIONWELL_DEVICE_NAME: name, ...env };
  }

  /** Also again, after it has ended. */
  async start() {
    this.server = this.world.spawn(["device", "--json"], this.env);
    this.ended = once(this.server, "close");
    this.server.stderr.on("data", (bytes) => {
      this.log += bytes;
    });
    const line = await firstLineOf(this.server);
    this.id = JSON.parse(line)?.device_id;
    if (!this.id) throw new Error(`device did not start: ${line} ${this.log}`);
    return this;
  }

  /** Only its own process. Gives the exit code. */
  async stop(signal = "SIGTERM") {
    this.server.kill(signal);
    return (await this.ended)[0];
  }

  /** Its own process and those of its sessions, as when the whole machine dies or freezes. */
  signalAll(signal) {
    this.server.kill(signal);
    for (const { pid } of processesMentioning(`${this.home}/`)) kill(pid, signal);
  }
}

/** A world whose commands and servers reach their sessions through NATS. It starts with no device. */
export class Cluster {
  constructor(services, env = {}) {
    this.world = new World({
      ...newClusterSettings(services.addresses),
      SESSIONWELL_LEASE_SECONDS: "3",
      ...env,
    });
    this.devices = [];
  }

  device(name, env = {}) {
    const device = new DeviceHost(this.world, name, env);
    this.devices.push(device);
    this.world.endings.push(() => device.stop("SIGKILL"));
    return device.start();
  }

  frontEnd(name = "front", env = {}) {
    return Team.start(this.world, { SESSIONWELL_HOME: join(this.world.root, name), ...env });
  }

  dispose() {
    return this.world.dispose();
  }
}

/** Services for a whole file, which its tests may stop and freeze. A test begins with `needs(context, "cluster")`. */
export function sharedServices() {
  const services = {};
  beforeAll(async () => void (has("cluster") && Object.assign(services, await startServices())));
  afterAll(() => services.dispose?.());
  return services;
}

/** For a file that only uses their addresses. It takes those of the whole run, where that has any. */
export function steadyServices() {
  const addresses = process.env.SESSIONWELL_TEST_SERVICES;
  return addresses ? { addresses: JSON.parse(addresses) } : sharedServices();
}
