import { createServer, type Socket } from "node:net";
import { Refusal } from "../../core/errors.ts";
import { OpenSockets } from "../../core/open-sockets.ts";
import type { Settings } from "../../core/settings/settings.ts";
import type { Answer } from "../../runtime/link/protocol.ts";
import { type Loopback, OwnLoopback, sharedLoopback } from "../../runtime/link/sandbox-loopback.ts";
import { LocalSessions } from "../../runtime/local/local-sessions.ts";
import { listen, portIn } from "./listening.ts";
import { EXIT, type JsonOption, printRemarks, printResult, UsageError } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

export async function forward(
  settings: Settings,
  session: string,
  portText: string,
  options: JsonOption & { port?: string },
): Promise<void> {
  const port = /^\d+$/.test(portText) ? Number(portText) : 0;
  if (port < 1 || port > 65_535) throw new UsageError("The session's port is a number from 1 to 65535.");
  const local = options.port === undefined ? port : portIn(options.port);
  if (settings.cluster) {
    throw new Refusal(
      "validation",
      "No port can be forwarded in a cluster, where a session may be on any device.",
      "Export a snapshot of the session, import it on your own machine, and forward from there.",
    );
  }
  const sessionId = await (await ToolClient.open(settings)).sessionIdOf(session);
  const sessions = new LocalSessions(settings);
  const folder = sessions.folderOf(sessionId);
  const door = new Door(port);
  let isOpen = false;

  async function open({ hasOwnLoopback, isGrant }: Answer<"forward">): Promise<void> {
    // On a shared loopback the server itself has the port.
    const isRelayed = hasOwnLoopback || local !== port;
    const at = isRelayed ? await door.listen(local) : port;
    const url = `http://${isRelayed ? "127.0.0.1" : "localhost"}:${at}`;
    const start = isGrant ? " From its next run, code may listen on that port: start the server now." : "";
    const said = `${url} leads to port ${port} of ${session}.${start} Ctrl-C ends this.`;
    printResult(options, { session_id: sessionId, port, local_port: at, url }, said);
    isOpen = true;
  }

  // The supervisor notices that its connection has closed, and the helper does too.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => process.exit(EXIT.ok));
  try {
    // A supervisor that has crashed or made way is started again.
    for (;;) {
      await sessions.supervisors.during(
        folder,
        (connection) => connection.ask("forward", port),
        async (way, _, connection) => {
          door.leadTo(
            way.hasOwnLoopback ? new OwnLoopback(() => connection.ask("wayIntoNetwork")) : sharedLoopback,
          );
          if (!isOpen) await open(way);
          await connection.untilClosed();
        },
      );
    }
  } catch (error) {
    if (!isOpen || folder.exists) throw error;
    printRemarks([`${session} was stopped, so the forwarding has ended.`]);
  } finally {
    door.close();
  }
}

/** The port on this machine's loopback. It carries bytes as they are, so any protocol over TCP works. */
class Door {
  private readonly server = createServer({ allowHalfOpen: true }, (socket) => void this.carry(socket));
  private readonly sockets = new OpenSockets();
  private loopback: Loopback | undefined;
  private wasAnswered = true;

  constructor(private readonly port: number) {}

  async listen(port: number): Promise<number> {
    return (await listen(this.server, port, "127.0.0.1")).port;
  }

  leadTo(loopback: Loopback): void {
    this.loopback?.close();
    this.loopback = loopback;
  }

  close(): void {
    this.server.close();
    this.loopback?.close();
    this.sockets.destroy();
  }

  private async carry(outside: Socket): Promise<void> {
    this.sockets.hold(outside);
    const inside = await this.loopback?.connect(this.port).catch(() => undefined);
    if (!inside && this.wasAnswered)
      printRemarks([`Nothing listens on port ${this.port} of the session now.`]);
    this.wasAnswered = inside !== undefined;
    if (!inside || outside.destroyed) {
      inside?.destroy();
      return void outside.destroy();
    }
    this.sockets.hold(inside).on("error", () => outside.destroy());
    outside.on("error", () => inside.destroy());
    outside.pipe(inside).pipe(outside);
  }
}
