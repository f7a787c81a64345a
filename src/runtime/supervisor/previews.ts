import { messageOf } from "../../core/errors.ts";
import { confines } from "../../core/settings/settings.ts";
import type { RunReport, SessionRecord } from "../../device/device.ts";
import type { Listeners } from "../../infra/processes/process-table.ts";
import { processTable } from "../../infra/processes/processes.ts";
import type { PreviewServer } from "../link/preview-server.ts";
import { isServicePort } from "../sandbox/relay.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";

// From here up are the ports that the kernel picks, which libraries use among their own processes.
const FIRST_PICKED_PORT = 32_768;
const LINKS_IN_A_RESULT = 3;

/** Gives the person a link to each server that code starts on its own loopback. The links end with the sandbox. */
export class Previews {
  private readonly listeners: Listeners | undefined;
  private server: Promise<PreviewServer> | undefined;
  /** The run whose result has each port's link. */
  private readonly toldWith = new Map<number, string>();
  private isClosed = false;

  constructor(
    session: SessionRecord,
    readonly sandbox: Sandbox,
  ) {
    const hasOwnLoopback =
      confines(session.sandbox) && !session.grants.network && sandbox.backEnd.hasOwnNetwork;
    const launcher = hasOwnLoopback ? sandbox.processes()[1] : undefined;
    this.listeners = launcher && processTable.listenersBeside(launcher.pid);
    void sandbox.closed.then(async () => {
      this.isClosed = true;
      this.listeners?.close();
      (await this.server?.catch(() => undefined))?.close();
    });
  }

  /** The line about the servers that are new with this run. Each of its reports has it, since some only feed progress. */
  noteFor({ run_id, stdout, stderr, result }: RunReport, isPeek = false): Promise<string> | undefined {
    const isMeant = (port: number) =>
      port < FIRST_PICKED_PORT ||
      new RegExp(`(?<![\\d.])${port}(?!\\d)`).test(`${stdout} ${stderr} ${result}`);
    const ports = this.ports()
      .filter(
        (port) => (this.toldWith.get(port) ?? run_id) === run_id && isMeant(port) && !this.isService(port),
      )
      .slice(0, LINKS_IN_A_RESULT);
    if (ports.length === 0 || !this.sandbox.wayIntoNetwork) return undefined;
    if (!isPeek) for (const port of ports) this.toldWith.set(port, run_id);
    return this.lineFor(ports);
  }

  /** The links that were given before, for a chat that has lost them. */
  reminder(): Promise<string> | undefined {
    const ports = this.toldWith.size > 0 ? this.ports().filter((port) => this.toldWith.has(port)) : [];
    return ports.length > 0 ? this.lineFor(ports) : undefined;
  }

  private ports(): number[] {
    // A granted service alone must not make every call list the sockets.
    const isCodeOnline = (this.listeners?.sockets() ?? 0) > this.sandbox.relay.listeners;
    const ports = (isCodeOnline && this.listeners?.ports()) || [];
    for (const port of this.toldWith.keys()) if (!ports.includes(port)) this.toldWith.delete(port);
    return ports;
  }

  private async lineFor(ports: number[]): Promise<string> {
    try {
      this.server ??= this.start();
      const server = await this.server;
      const links = await Promise.all(
        ports.map(async (port) => `port ${port} only at ${await server.linkTo(port)}`),
      );
      return `The person's browser can open ${links.join(" and ")}`;
    } catch (error) {
      return `No link to the session's server could be made: ${messageOf(error)}.`;
    }
  }

  /** A granted service listens there too, and is not code's to show. */
  private isService(port: number): boolean {
    return isServicePort(this.sandbox.granted.grants.net, port);
  }

  private async start(): Promise<PreviewServer> {
    const { PreviewServer } = await import("../link/preview-server.ts");
    const { OwnLoopback } = await import("../link/sandbox-loopback.ts");
    const loopback = new OwnLoopback(async () => (this.isClosed ? undefined : this.sandbox.wayIntoNetwork));
    return new PreviewServer({
      connect: async (port) => (this.isService(port) ? undefined : loopback.connect(port)),
      close: () => loopback.close(),
    });
  }
}
