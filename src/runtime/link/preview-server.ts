/**
 * Shows a session's web servers in the person's browser, with no grant. docs/security.md gives the reason for each rule.
 * A link's name is its secret. The link itself is a frame around the page, which has the same name after "app.".
 */

import { once } from "node:events";
import { createServer, type IncomingMessage, request, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import { newToken } from "../../core/ids.ts";
import { OpenSockets } from "../../core/open-sockets.ts";
import { MOST_CONNECTIONS } from "../sandbox/relay.ts";
import type { Loopback } from "./sandbox-loopback.ts";

const HOST = /^(app\.)?([0-9a-z]{16})\.localhost:\d+$/;
const SANDBOX = "allow-scripts allow-same-origin allow-forms allow-modals allow-pointer-lock";
const PAGE_POLICY = `default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'; sandbox ${SANDBOX}`;
// Only a program such as curl is given code's answer under the frame's own name.
const NOTHING_RUNS = "default-src 'none'; sandbox";
// These would have the browser call an address of code's choosing, or refuse the frame.
const DROPPED =
  /^(content-security-policy.*|report-to|reporting-endpoints|nel|link|refresh|alt-svc|x-frame-options|referrer-policy|access-control-.*)$/;
const HOP_BY_HOP = /^(connection|keep-alive|transfer-encoding)$/;

export class PreviewServer {
  private readonly ports = new Map<string, number>();
  private readonly servers: Server[] = [];
  private readonly sockets = new OpenSockets();
  private ownPort: Promise<number> | undefined;

  constructor(private readonly loopback: Loopback) {}

  async linkTo(port: number): Promise<string> {
    const name = [...this.ports].find(([, known]) => known === port)?.[0] ?? newToken();
    this.ports.set(name, port);
    this.ownPort ??= this.listen();
    return `http://${name}.localhost:${await this.ownPort}/`;
  }

  close(): void {
    for (const server of this.servers) server.close();
    this.sockets.destroy();
    this.loopback.close();
  }

  /** A browser tries ::1 first, so whoever had the port there would learn the link. */
  private async listen(): Promise<number> {
    for (;;) {
      const port = await this.listenOn("127.0.0.1", 0);
      const failure = await this.listenOn("::1", port).catch((error: NodeJS.ErrnoException) => error.code);
      if (failure !== "EADDRINUSE") return port;
      for (const server of this.servers.splice(0)) server.close();
    }
  }

  private async listenOn(address: string, port: number): Promise<number> {
    const server = createServer((asked, reply) => void this.answer(asked, reply).catch(() => reply.destroy()))
      .on(
        "upgrade",
        (asked, socket, head) => void this.upgrade(asked, socket, head).catch(() => socket.destroy()),
      )
      .on("connection", (socket) => this.sockets.hold(socket));
    server.maxConnections = MOST_CONNECTIONS;
    this.servers.push(server);
    await once(server.listen(port, address).unref(), "listening");
    return (server.on("error", console.error).address() as AddressInfo).port;
  }

  private placeOf({ headers, url }: IncomingMessage): { port: number; isPage: boolean } | undefined {
    const [, app, name = ""] = HOST.exec(headers.host ?? "") ?? [];
    const port = this.ports.get(name);
    return port && url?.startsWith("/") ? { port, isPage: app !== undefined } : undefined;
  }

  private async answer(asked: IncomingMessage, reply: ServerResponse): Promise<void> {
    const place = this.placeOf(asked);
    if (!place) return say(reply, 404, "This link leads to no server. Ask your agent for the current one.");
    const { host = "", "sec-fetch-dest": destination, "service-worker": isWorker } = asked.headers;
    // A service worker could make up a page that has no policy.
    if (isWorker) return say(reply, 403, "A service worker needs `sessionwell forward`.");
    if (destination === "document" && place.isPage)
      return void reply.writeHead(303, { location: `http://${host.slice("app.".length)}${asked.url}` }).end();
    if (destination === "document") return frame(reply, `http://app.${host}`, asked.url ?? "/", place.port);
    const onward = await this.passOn(asked, place.port);
    if (!onward) return say(reply, 502, `Nothing listens on port ${place.port} of the session now.`);
    reply.on("close", () => onward.destroy());
    asked.pipe(onward);
    const answered = await once(onward, "response").catch(() => undefined);
    if (!answered) return say(reply, 502, `Port ${place.port} of the session gave no web page.`);
    const answer: IncomingMessage = answered[0];
    // No policy holds a program that follows redirects, such as a chat that shows an image or previews a link.
    if (answer.headers.location !== undefined && `${answer.statusCode}`.startsWith("3")) {
      const here = `http://${host}`;
      const target = URL.parse(answer.headers.location, here + asked.url);
      if (target?.origin !== here)
        return say(reply, 502, "The server leads to another address, which needs `sessionwell forward`.");
      answer.headers.location = target.href;
    }
    const kept = Object.entries(answer.headers).filter(
      ([name]) => !DROPPED.test(name) && !HOP_BY_HOP.test(name),
    );
    reply.writeHead(answer.statusCode ?? 502, {
      ...Object.fromEntries(kept),
      "content-security-policy": place.isPage ? PAGE_POLICY : NOTHING_RUNS,
      "referrer-policy": "same-origin",
      // A tab that is opened on this address must come here for its frame, and not take the page from the cache.
      vary: [answer.headers.vary, "sec-fetch-dest"].filter(Boolean).join(", "),
    });
    reply.flushHeaders();
    pipeline(answer, reply, () => {});
  }

  private async upgrade(asked: IncomingMessage, outside: Duplex, head: Buffer): Promise<void> {
    const place = this.placeOf(asked);
    const onward = place && (await this.passOn(asked, place.port));
    if (!onward) return void outside.destroy();
    outside.on("close", () => onward.destroy());
    onward.on("response", () => outside.destroy()).on("error", () => outside.destroy());
    onward.end().on("upgrade", (answer, inside, first) => {
      const kept = Object.entries(answer.headers).filter(([name]) =>
        /^(upgrade|connection|sec-websocket-.*)$/.test(name),
      );
      outside.write(
        `HTTP/1.1 101 Switching Protocols\r\n${kept.map(([name, value]) => `${name}: ${value}\r\n`).join("")}\r\n`,
      );
      outside.write(first);
      inside.write(head);
      pipeline(outside, inside, outside, () => {});
    });
  }

  private async passOn({ method, url, headers }: IncomingMessage, port: number) {
    const inside = await this.loopback.connect(port);
    if (!inside) return undefined;
    this.sockets.hold(inside);
    return request({ method, path: url, headers, createConnection: () => inside }).on("error", () => {});
  }
}

function say(reply: ServerResponse, status: number, text: string): void {
  reply.writeHead(status, { "content-type": "text/plain", "cache-control": "no-store" }).end(`${text}\n`);
}

/** Only a parent's policy can keep a page from sending itself to another site. */
function frame(reply: ServerResponse, origin: string, path: string, port: number): void {
  const source = (origin + path).replace(/[&"<>]/g, (character) => `&#${character.charCodeAt(0)};`);
  reply.writeHead(200, {
    "content-type": "text/html; charset=utf-8",
    "content-security-policy": `default-src 'none'; style-src 'unsafe-inline'; frame-src ${origin}`,
    "cache-control": "no-store",
  });
  reply.end(`<!doctype html><meta name="viewport" content="width=device-width"><title>Port ${port} of a session</title>
<iframe title="The session's page" src="${source}" sandbox="${SANDBOX}" style="position:fixed;inset:0;width:100%;height:100%;border:0"></iframe>`);
}
