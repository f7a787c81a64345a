import { setTimeout as sleep } from "node:timers/promises";
import type { Msg, NatsConnection } from "@nats-io/transport-node";
import { sql } from "kysely";
import { attempt } from "../../core/errors.ts";
import { within } from "../../core/timing.ts";
import type { Broadcast } from "../../device/device.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { ClusterSettings } from "../settings.ts";
import { dialAny, NatsDown } from "./dial.ts";

/** Calls wait this long for NATS to come back from a restart. */
const RIDE_OUT_MS = 3000; // @limit natsRestartMs
const REDIAL_MS = 150;
const PING_MS = 2500;
const PING_EVERY_MS = 3000;
const WATCH_EVERY_MS = 300;

type Listener = (message: Msg) => void;

/** Connects on first use. Subjects begin with the database's identity, so that clusters can share a NATS. */
export async function openWire({ nats }: ClusterSettings, db: Database): Promise<Wire> {
  const { rows } = await sql<{ id: string }>`select id from database_identity`.execute(db);
  return new Wire(nats, `sessionwell.${rows[0]?.id}`);
}

/** The connection to NATS, made again whenever it is needed. While idle it keeps no process alive. */
export class Wire {
  private readonly servers: URL[];
  private readonly listeners = new Map<string, Listener>();
  private connection: NatsConnection | undefined;
  private dialing: Promise<NatsConnection> | undefined;
  private checking: Promise<void> | undefined;
  private turn: number;
  private downSince: number | undefined;
  private watcher: NodeJS.Timeout | undefined;
  private isClosed = false;

  constructor(
    private readonly settings: ClusterSettings["nats"],
    private readonly prefix: string,
  ) {
    this.servers = settings.urls.map((url) => new URL(url));
    this.turn = Math.floor(Math.random() * this.servers.length);
  }

  async connected(): Promise<NatsConnection> {
    if (this.connection && !this.connection.isClosed()) return this.connection;
    const giveUp = (this.downSince ?? performance.now()) + RIDE_OUT_MS;
    for (;;) {
      try {
        return await this.redial();
      } catch (error) {
        if (!(error instanceof NatsDown) || this.isClosed || performance.now() > giveUp) throw error;
        await sleep(REDIAL_MS);
      }
    }
  }

  subject(name: string): string {
    return `${this.prefix}.${name}`;
  }

  /** Sends a message with no promise that it arrives. */
  publish(name: string, data: Uint8Array | string): void {
    attempt(() => this.connection?.publish(this.subject(name), data));
  }

  /** Subscribes, and from now on keeps the connection up. Returns the function that ends the listening. */
  listen(name: string, listener: Listener): () => void {
    this.listeners.set(name, listener);
    if (this.connection && !this.connection.isClosed()) this.subscribe(this.connection, name);
    this.watch();
    return () => void this.listeners.delete(name);
  }

  broadcast(name: string): Broadcast {
    return {
      tell: (text) => this.publish(name, text),
      hear: (listener) => void this.listen(name, (message) => listener(message.string())),
    };
  }

  /** Throws if NATS is away, which tells a silent NATS from a silent peer. */
  async check(): Promise<void> {
    await this.dropIfSilent();
    await this.connected();
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearInterval(this.watcher);
    await this.dropIfSilent();
    await this.connection?.close();
  }

  private dropIfSilent(): Promise<void> {
    const ping = async (connection: NatsConnection | undefined) => {
      if (!connection || connection.isClosed()) return;
      const askedAt = performance.now();
      const pong = connection.flush().then(
        () => true,
        () => false,
      );
      if ((await within(PING_MS, Promise.race([pong, connection.closed()]))) === true) return;
      this.downSince ??= askedAt;
      void connection.close();
      if (this.connection === connection) this.connection = undefined;
    };
    this.checking ??= ping(this.connection).finally(() => {
      this.checking = undefined;
    });
    return this.checking;
  }

  private redial(): Promise<NatsConnection> {
    this.dialing ??= this.dialEach().finally(() => {
      this.dialing = undefined;
    });
    return this.dialing;
  }

  private async dialEach(): Promise<NatsConnection> {
    const beganAt = performance.now();
    const first = this.turn++ % this.servers.length;
    const servers = [...this.servers.slice(first), ...this.servers.slice(0, first)];
    try {
      if (this.isClosed) throw new NatsDown(servers.map(({ host }) => host).join(), "this process is ending");
      this.connection = await dialAny(servers, this.settings);
    } catch (error) {
      this.downSince ??= beganAt;
      throw error;
    }
    this.downSince = undefined;
    for (const name of this.listeners.keys()) this.subscribe(this.connection, name);
    return this.connection;
  }

  private subscribe(connection: NatsConnection, name: string): void {
    connection.subscribe(this.subject(name), {
      callback: (error, message) => void (error || this.listeners.get(name)?.(message)),
    });
  }

  private watch(): void {
    let pingedAt = performance.now();
    this.watcher ??= setInterval(() => {
      if (!this.connection || this.connection.isClosed()) this.redial().catch(() => {});
      else if (performance.now() - pingedAt > PING_EVERY_MS) {
        pingedAt = performance.now();
        void this.dropIfSilent();
      }
    }, WATCH_EVERY_MS).unref();
  }
}
