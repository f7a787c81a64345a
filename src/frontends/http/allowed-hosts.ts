import type { IncomingMessage } from "node:http";
import { isIPv6 } from "node:net";
import { HttpRefusal } from "./refusals.ts";

const LOOPBACK_NAMES = ["localhost", "127.0.0.1", "[::1]"];

/** An address as it is written in a URL. */
export function hostnameOf(address: string): string {
  const plain = address.replace(/^::ffff:(?=\d+\.)/, "").toLowerCase();
  return isIPv6(plain) ? `[${plain}]` : plain;
}

/** The names that the server answers to. Another site can point its own name here, or call from a browser. */
export class AllowedHosts {
  private readonly names: string[];
  private readonly publicUrl: URL | undefined;

  constructor(listensOn: string, publicUrl: string | undefined) {
    this.names = [...LOOPBACK_NAMES, hostnameOf(listensOn)];
    this.publicUrl = publicUrl ? new URL(publicUrl) : undefined;
  }

  check({ headers, socket }: IncomingMessage): void {
    const host = headers.host?.toLowerCase() ?? "";
    // The port is ignored: a tunnel or a container changes it, and no other site can have these names on any
    // port.
    const name = host.replace(/:\d+$/, "");
    const isDirect = this.names.includes(name) || name === hostnameOf(socket.localAddress ?? "localhost");
    if (!isDirect && name !== this.publicUrl?.hostname) throw notOurs("Host");
    const { origin } = headers;
    if (origin === undefined || origin === this.publicUrl?.origin) return;
    if (!isDirect || origin !== `http://${host}`) throw notOurs("Origin");
  }

  /** Where clients reach the server, for a request that has passed the check. */
  originFor({ headers }: IncomingMessage): string {
    return this.publicUrl?.origin ?? `http://${headers.host}`;
  }
}

function notOurs(header: string): HttpRefusal {
  return new HttpRefusal(
    "address",
    `That ${header} is not this server's.`,
    "Use the server's own address. Behind a proxy, the operator names it in SESSIONWELL_PUBLIC_URL.",
  );
}
