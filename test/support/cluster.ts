import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { newClusterSettings, startServices } from "../../scripts/services/all.mjs";
import { kill, processesMentioning } from "./processes.ts";
import { has } from "./programs.ts";
import { ServerProcess } from "./server-process.ts";
import { Team } from "./team.ts";
import { World } from "./world.ts";

/** A real `sessionwell device`, with a home of its own. */
class DeviceHost extends ServerProcess {
  constructor(world, name, env) {
    const home = join(world.root, name);
    super(world, { SESSIONWELL_HOME: home, SESSIONWELL_DEVICE_NAME: name, ...env });
    Object.assign(this, { name, home });
  }

  async start() {
    this.id = await this.launch(["device"], "device_id");
    return this;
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
