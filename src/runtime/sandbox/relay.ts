import { connect, isIP, type Server, type Socket } from "node:net";
import { hostname } from "node:os";
import { errnoOf, messageOf } from "../../core/errors.ts";
import { OpenSockets } from "../../core/open-sockets.ts";
import { confines } from "../../core/settings/settings.ts";
import type { SessionRecord } from "../../device/device.ts";
import { type Endpoint, formatEndpoint, parseEndpoint } from "../grants/grants.ts";
import { BACK_ENDS } from "./back-ends/registry.ts";
import { runHelper, type Target } from "./helpers.ts";

export const MOST_CONNECTIONS = 256; // @limit serviceConnections
export const WHY_NO_RELAY = "only bubblewrap can open one service without opening the whole network";

// Python can enter a namespace, and Node can send a listening socket. So the helper is Python, which then execs this.
const HAND_OVER = `for (const [index, fd] of JSON.parse(process.argv[1])) {
  const server = require("net").createServer().listen({ fd }, () => process.send(index, server, () => server.close()));
}`;

export interface Route {
  /** Where code connects, inside the sandbox. */
  address: string;
  to: Endpoint;
}

export interface RelayEvents {
  isStillGranted(endpoint: string): boolean;
  onFailure(message: string): void;
}

/** Each name gets a loopback address of its own, so that one host's port is not taken for another's. */
export function routesFor(granted: string[]): Route[] {
  const endpoints = granted.map(parseEndpoint);
  const hosts = endpoints.map(({ host }) => host);
  const routes = endpoints.flatMap((to) => {
    const number = hosts.indexOf(to.host) + 1;
    const own = isIP(to.host) ? to.host : `127.77.${number >> 8}.${number & 255}`;
    // Many clients answer for these names themselves.
    const addresses = /(^|\.)localhost$/.test(to.host) ? ["127.0.0.1", "::1"] : [own];
    return addresses.map((address) => ({ address, to }));
  });
  return [...new Map(routes.map((route) => [`${route.address} ${route.to.port}`, route])).values()];
}

/** Whether a granted service has this port of the sandbox's loopback. */
export function isServicePort(granted: string[], port: number): boolean {
  return routesFor(granted).some(
    ({ address, to }) => to.port === port && ["127.0.0.1", "::1"].includes(address),
  );
}

export function hostsFileFor(routes: Route[]): string {
  const named = routes.filter(({ to }) => !isIP(to.host)).map(({ address, to }) => `${address} ${to.host}`);
  return `${[...new Set([...named, "127.0.0.1 localhost", "::1 localhost", `127.0.0.1 ${hostname()}`])].join("\n")}\n`;
}

/**
 * Carries TCP from a sandbox to the granted services. The supervisor holds sockets that listen in the
 * sandbox's network, so nothing inside has a way out, or a say in where a connection goes.
 */
export class Relay {
  /** Why nothing can be relayed. */
  obstacle: string | undefined;
  private readonly routes: Route[] = [];
  private readonly servers: Server[] = [];
  private readonly sockets = new OpenSockets();

  constructor(
    private readonly session: SessionRecord,
    private readonly events: RelayEvents,
  ) {}

  /** How many of the sandbox's sockets are the relay's listeners. */
  get listeners(): number {
    return this.servers.length;
  }

  /** Opens the routes that are not open yet. Gives false if one of them could not be. */
  async open(routes: Route[], target: Target): Promise<boolean> {
    const { session } = this;
    if (!confines(session.sandbox) || session.grants.network) return true;
    if (!BACK_ENDS[session.sandbox].hasOwnNetwork) {
      this.obstacle = `${WHY_NO_RELAY}, and this is ${session.sandbox}`;
      return true;
    }
    const known = this.routes.map(nameOf);
    const added = routes.filter((route) => !known.includes(nameOf(route)));
    if (added.length === 0) return true;
    const wanted = added.map(({ address, to }, index) => [known.length + index, address, to.port]);
    this.routes.push(...added);
    const complaint = await runHelper("listen_inside.py", target, {
      args: [JSON.stringify(wanted), process.execPath, "-e", HAND_OVER],
      onSocket: (index, server) => this.serve(server as Server, this.routes[index]),
    });
    if (complaint) this.obstacle = `the relay did not start (${complaint})`;
    return !complaint;
  }

  close(): void {
    for (const server of this.servers) server.close();
    this.sockets.destroy();
  }

  private serve(server: Server, route: Route | undefined): void {
    this.servers.push(server);
    server.maxConnections = MOST_CONNECTIONS;
    server.on("error", console.error);
    server.on("connection", (inside) => route && this.carry(inside, route.to));
  }

  private carry(inside: Socket, to: Endpoint): void {
    const name = formatEndpoint(to);
    this.sockets.hold(inside);
    if (!this.mayCarry(name)) return void inside.resetAndDestroy();
    const outside = this.sockets.hold(connect({ ...to, autoSelectFamily: true }));
    let hasConnected = false;
    outside.on("connect", () => {
      hasConnected = true;
    });
    outside.on("error", (error) => {
      if (!hasConnected)
        this.events.onFailure(
          `${name} is granted, but this machine cannot reach it: ${errnoOf(error) ?? error}.`,
        );
      inside.resetAndDestroy();
    });
    inside.on("error", () => outside.destroy());
    inside.pipe(outside).pipe(inside);
  }

  /** When the grants cannot be read, nothing is granted. */
  private mayCarry(name: string): boolean {
    try {
      return this.events.isStillGranted(name);
    } catch (error) {
      this.events.onFailure(messageOf(error));
      return false;
    }
  }
}

function nameOf({ address, to }: Route): string {
  return `${address} ${formatEndpoint(to)}`;
}
