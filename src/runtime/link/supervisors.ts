import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, openSync, readFileSync, statfsSync } from "node:fs";
import { basename, join } from "node:path";
import { attempt, diskFull, Refusal, unless } from "../../core/errors.ts";
import { isOnLocalDisk } from "../../core/file-systems.ts";
import { pathForSession } from "../../core/supplied.ts";
import { within } from "../../core/timing.ts";
import type { SessionUse, Share } from "../../device/device.ts";
import { noSuchSession } from "../../device/missing.ts";
import { connectToLockHolder } from "../../infra/files/socket-lock.ts";
import { kill, processTable } from "../../infra/processes/processes.ts";
import type { Held } from "../../snapshots/drafts.ts";
import { PID_FILE, type SessionFolder } from "../files/session-folder.ts";
import type { Offer } from "../grants/grant-store.ts";
import { Connection, ConnectionLost } from "./connection.ts";
import { installRelease, runtimeOf, sharedCodeCache } from "./installation.ts";
import {
  type Activity,
  type Answer,
  type Operation,
  PROTOCOL_VERSION,
  type Release,
  type SupervisorApi,
} from "./protocol.ts";
import { isLater, successorOf } from "./releases.ts";

const MOST_ATTEMPTS = 4;
const STATUS_MS = 2000;
const STOP_MS = 8000;
const STARTS_CODE: Operation[] = ["start", "run", "adopt", "undoToPoint"];
const FEW_BLOCKS = 8;
const LOG_FILE = "supervisor.log";

export interface HoldOptions {
  evenIfBusy: boolean;
  pointId?: string | undefined;
}

/** Reaches each session's supervisor, and starts it where there is none. */
export class Supervisors {
  private readonly connections = new Map<string, Promise<Connection | undefined>>();

  constructor(
    private readonly home: string,
    private readonly beforeStart: (folder: SessionFolder) => Promise<void>,
    private readonly offer: () => Offer,
  ) {}

  ask<Op extends Operation>(
    folder: SessionFolder,
    op: Op,
    ...args: Parameters<SupervisorApi[Op]>
  ): Promise<Answer<Op>> {
    return persistently(
      folder,
      () => this.connectionTo(folder),
      (connection) => this.askOn(connection, op, ...args),
    );
  }

  /** Like `ask`, for a call that the table of operations has typed. */
  forward(folder: SessionFolder, op: string, args: unknown[]): Promise<unknown> {
    return persistently(
      folder,
      () => this.connectionTo(folder),
      (connection) => connection.send(op, args),
    );
  }

  askOn<Op extends Operation>(
    connection: Connection,
    op: Op,
    ...args: Parameters<SupervisorApi[Op]>
  ): Promise<Answer<Op>> {
    if (STARTS_CODE.includes(op)) connection.offer(this.offer());
    return connection.ask(op, ...args);
  }

  /** No run starts in the session until `work` ends, or this process does. An undo point is held without that. */
  whileHeld<T>(
    folder: SessionFolder,
    { evenIfBusy, pointId }: HoldOptions,
    work: (held: Held, checkStillHeld: () => void) => Promise<T>,
  ): Promise<T> {
    const hold = (connection: Connection) =>
      pointId ? connection.ask("holdPoint", pointId) : connection.ask("hold", evenIfBusy);
    return this.during(folder, hold, work);
  }

  /** Runs `work` on a connection of its own, for a hold or a pin that lasts until the connection closes. */
  during<Begun, T>(
    folder: SessionFolder,
    begin: (connection: Connection) => Promise<Begun>,
    work: (begun: Begun, checkStillHeld: () => void, connection: Connection) => Promise<T>,
  ): Promise<T> {
    return persistently(
      folder,
      () => this.open(folder, () => {}),
      async (connection) => {
        const checkStillHeld = () => {
          if (!connection.isOpen) throw new ConnectionLost();
        };
        try {
          return await work(await begin(connection), checkStillHeld, connection);
        } catch (error) {
          // The work may have failed because the session was stopped under it.
          if (!folder.exists) throw noSuchSession(basename(folder.path));
          throw error;
        } finally {
          connection.close();
        }
      },
    );
  }

  /** Never starts a supervisor. A supervisor that is too busy to answer is reported as busy. */
  async status(folder: SessionFolder): Promise<Answer<"status">> {
    const status = await askIfAlive(folder, "status", STATUS_MS);
    if (status === "silent") return { state: "busy", alive: true };
    return status ?? { state: "hibernated", alive: false };
  }

  use(folder: SessionFolder, isExact: boolean): Promise<SessionUse | "silent" | undefined> {
    return this.askIfAwake(folder, "use", isExact);
  }

  async activity(folder: SessionFolder): Promise<Activity> {
    const activity = await this.askIfAwake(folder, "standing");
    if (activity === "silent") return { isLive: true, isBusy: true, isQuiet: false };
    return activity ?? { isLive: false, isBusy: false, isQuiet: true };
  }

  async share(folder: SessionFolder, share: Share): Promise<void> {
    await this.askIfAwake(folder, "share", share);
  }

  async stop(folder: SessionFolder): Promise<void> {
    if ((await askIfAlive(folder, "stop", STOP_MS)) !== "silent") return;
    const noted = unless(["ENOENT"], () => readFileSync(join(folder.path, PID_FILE), "utf8"));
    const [pid, startTime] = noted?.split(" ") ?? [];
    if (!pid) return;
    // On macOS, a supervisor of 0.1.0 noted no start.
    const isSame = startTime
      ? processTable.stat(Number(pid))?.startTime === startTime
      : processTable.commandLine(Number(pid)).includes(`/sessions/${basename(folder.path)}`);
    if (isSame) kill(Number(pid));
  }

  /** These operations are asked every second, so they reuse an open connection. */
  private async askIfAwake<Op extends "use" | "standing" | "share">(
    folder: SessionFolder,
    op: Op,
    ...args: Parameters<SupervisorApi[Op]>
  ): Promise<Answer<Op> | "silent" | undefined> {
    const open = await this.connections.get(folder.path)?.catch(() => undefined);
    return open ? askBriefly(open, op, STATUS_MS, ...args) : askIfAlive(folder, op, STATUS_MS, ...args);
  }

  private connectionTo(folder: SessionFolder): Promise<Connection | undefined> {
    const known = this.connections.get(folder.path);
    if (known) return known;
    const forget = () => this.connections.delete(folder.path);
    const opening = this.open(folder, forget);
    this.connections.set(folder.path, opening);
    opening.then((connection) => connection ?? forget(), forget);
    return opening;
  }

  private async open(folder: SessionFolder, onClose: () => void): Promise<Connection | undefined> {
    if (!folder.readRecord()) throw noSuchSession(basename(folder.path));
    let socket = await connectToLockHolder(folder.path);
    if (!socket) {
      await this.beforeStart(folder);
      await this.start(folder);
      socket = await connectToLockHolder(folder.path);
    }
    const connection = socket && new Connection(socket, onClose);
    // Neither a supervisor that leaves at once nor a deleted package of ours is a reason to refuse the call.
    await connection?.introduce(() => installRelease(this.home)).catch(() => {});
    return connection;
  }

  /** A session that has moved to a later release stays there, whichever server wakes it. */
  private releaseFor(folder: SessionFolder): Release {
    const successor = successorOf(folder);
    const isUsable = successor?.protocol === PROTOCOL_VERSION && existsSync(runtimeOf(this.home, successor));
    const ours = installRelease(this.home);
    return isUsable && isLater(successor, ours) ? successor : ours;
  }

  /** The supervisor starts through a shell that exits at once, because clients kill their server's whole process tree. */
  private async start(folder: SessionFolder): Promise<void> {
    const release = this.releaseFor(folder);
    const runtime = runtimeOf(this.home, release);
    const supervisor = [
      process.execPath,
      // Each of V8's helper threads keeps memory of its own. footprint.ts has the measurement.
      "--v8-pool-size=1",
      join(runtime, "supervisor.cjs"),
      folder.path,
      runtime,
      release.version,
      ...sharedCodeCache(release),
    ];
    const log = unless(["ENOENT"], () => openSync(join(folder.path, LOG_FILE), "a", 0o600));
    if (log === undefined) return;
    try {
      const shell = spawn("/bin/sh", ["-c", '"$@" &', "sh", ...supervisor], {
        cwd: "/",
        detached: true,
        env: { PATH: pathForSession(folder.readRecord()?.project ?? null).join(":") },
        stdio: ["ignore", "pipe", log],
      });
      // The supervisor closes its output once it listens, or has found that another one does.
      shell.stdout?.resume();
      await once(shell, "close");
    } finally {
      closeSync(log);
    }
  }
}

async function persistently<T>(
  folder: SessionFolder,
  connect: () => Promise<Connection | undefined>,
  use: (connection: Connection) => Promise<T>,
): Promise<T> {
  for (let tries = 0; tries < MOST_ATTEMPTS; tries++) {
    try {
      const connection = await connect();
      if (connection) return await use(connection);
    } catch (error) {
      if (!(error instanceof ConnectionLost)) throw error;
    }
  }
  // Without room for its socket or its journal, a supervisor cannot even say why it left.
  if (attempt(() => isFull(folder.path))) throw diskFull();
  const place = isOnLocalDisk(folder.path)
    ? ""
    : " The home needs Unix sockets, which SMB and Windows drives lack: set SESSIONWELL_HOME to a folder on a local disk.";
  throw new Refusal(
    "worker_failure",
    "The session's supervisor does not stay up.",
    `Look in ${join(folder.path, LOG_FILE)}, and run \`sessionwell doctor\`. The workdir is intact.${place}`,
  );
}

function isFull(path: string): boolean {
  const { bavail, files, ffree } = statfsSync(path);
  return bavail < FEW_BLOCKS || (files > 0 && ffree < FEW_BLOCKS);
}

export async function askIfAlive<Op extends "outline" | "status" | "share" | "use" | "standing" | "stop">(
  folder: SessionFolder,
  op: Op,
  ms: number,
  ...args: Parameters<SupervisorApi[Op]>
): Promise<Answer<Op> | "silent" | undefined> {
  const socket = await connectToLockHolder(folder.path);
  if (!socket) return undefined;
  const connection = new Connection(socket);
  return askBriefly(connection, op, ms, ...args).finally(() => connection.close());
}

async function askBriefly<Op extends Operation>(
  connection: Connection,
  op: Op,
  ms: number,
  ...args: Parameters<SupervisorApi[Op]>
): Promise<Answer<Op> | "silent" | undefined> {
  try {
    const answer = connection.ask(op, ...args).then((value) => ({ value }));
    return ((await within(ms, answer)) ?? { value: "silent" as const }).value;
  } catch (error) {
    if (error instanceof ConnectionLost) return undefined;
    if (error instanceof Refusal) return "silent";
    throw error;
  }
}
