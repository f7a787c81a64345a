import { type FSWatcher, watch } from "node:fs";
import type { Socket } from "node:net";
import { basename } from "node:path";
import { awakeMs, clock } from "../../core/awake.ts";
import { asRefusal, attempt, Refusal } from "../../core/errors.ts";
import { LineSplitter } from "../../core/json.ts";
import { within } from "../../core/timing.ts";
import { noSuchSession } from "../../device/missing.ts";
import type { ValueMask } from "../../infra/masking/value-mask.ts";
import { withMaskedFields } from "../../infra/masking/value-mask.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import type { Release } from "../link/protocol.ts";
import {
  type Greeting,
  type Peer,
  PROTOCOL_VERSION,
  type WireReply,
  type WireRequest,
} from "../link/protocol.ts";
import type { Footprint } from "./footprint.ts";
import type { Supervisor } from "./supervisor.ts";

const TICK_MS = 250;
const LONGEST_REST_MS = 60_000; // @limit restMs
// A supervisor with no sandbox has nothing to keep. It lingers only to save a restart between two calls.
const LINGER_MS = 2000;
const GOODBYE_MS = 200;
const MOVE_WAIT_MS = 20_000;
const ONLY_LOOKS = ["status", "use", "standing"];
const TELLS_NOTHING_OF_CODE = [
  ...ONLY_LOOKS,
  "offer",
  "forward",
  "wayIntoNetwork",
  "share",
  "start",
  "supersede",
  "stop",
];

/** The process around a `Supervisor`: its socket, its clock, and when it exits. */
export class Service {
  private readonly sockets = new Set<Socket>();
  private requestsInHand = 0;
  private lastRequestAt = awakeMs();
  private orphanedTicks = 0;
  /** Set while nothing ticks. The watch tells when the session's folder is moved away or emptied. */
  private resting: { watcher: FSWatcher | undefined } | undefined;

  constructor(
    private readonly supervisor: Supervisor,
    private readonly folder: SessionFolder,
    private readonly release: Release,
    private readonly footprint: Footprint,
  ) {
    supervisor.onStir = () => this.wake();
    this.tickIn(TICK_MS);
  }

  accept(socket: Socket): void {
    const lines = new LineSplitter();
    const peer = peerOf(socket);
    this.sockets.add(socket);
    socket.on("close", () => this.sockets.delete(socket));
    socket.on("error", () => {});
    socket.on("data", (bytes) =>
      lines.feed(bytes, (line) => this.answer(socket, peer, line).catch(() => socket.destroy())),
    );
    const greeting: Greeting = { protocol: PROTOCOL_VERSION, release: this.release };
    socket.write(`${JSON.stringify(greeting)}\n`);
  }

  private async answer(socket: Socket, peer: Peer, line: string): Promise<void> {
    const { id, op, args }: WireRequest = JSON.parse(line);
    // The server repeats an unanswered request to the next supervisor.
    if (this.supervisor.idleness.hasMadeWay) return;
    const reply: WireReply = { id };
    let mask: ValueMask | undefined;
    this.requestsInHand++;
    if (!ONLY_LOOKS.includes(op)) this.wake();
    if (op === "run") this.footprint.noteRun();
    try {
      const owner = [this.supervisor, this.supervisor.extension.operations].find((one) => op in one);
      if (!owner) return await this.makeWayFor(op);
      if (owner === this.supervisor && !TELLS_NOTHING_OF_CODE.includes(op)) mask = this.supervisor.loadMask();
      reply.value = await Reflect.apply(Reflect.get(owner, op), owner, [...args, peer]);
    } catch (error) {
      const { code, message, remedy } = this.folder.exists
        ? asRefusal(error)
        : noSuchSession(basename(this.folder.path));
      if (code === "internal") console.error(error);
      reply.refusal = { code, message, remedy };
    } finally {
      this.requestsInHand--;
    }
    if (this.requestsInHand === 0 && this.supervisor.isDispensable)
      this.supervisor.idleness.noteDispensable();
    if (!ONLY_LOOKS.includes(op)) this.lastRequestAt = awakeMs();
    socket.write(`${JSON.stringify(mask ? withMaskedFields(reply, mask) : reply)}\n`);
    if (op === "stop") setImmediate(() => this.exit());
  }

  private async makeWayFor(unknownOperation: string): Promise<void> {
    const outcome = this.supervisor.idleness.makeWay().then((obstacle) => ({ obstacle }));
    const { obstacle } = (await within(MOVE_WAIT_MS, outcome)) ?? { obstacle: "it is still being saved" };
    if (!obstacle) return;
    throw new Refusal(
      "conflict",
      `This session still runs on a build of Sessionwell ${this.release.version} that lacks "${unknownOperation}". It cannot move to this one yet, since ${obstacle}.`,
      "Let its runs and processes end, delete any variables named here, and try again. Or use a new session.",
    );
  }

  private tickIn(ms: number): void {
    this.resting?.watcher?.close();
    this.resting = undefined;
    clock.next(ms, () => this.tick().catch(console.error));
  }

  private wake(): void {
    if (this.resting) this.tickIn(TICK_MS);
  }

  private restIfStill(): void {
    const ms = Math.min(LONGEST_REST_MS, this.supervisor.restMs);
    if (ms <= TICK_MS || this.requestsInHand > 0 || this.orphanedTicks > 0) return;
    this.tickIn(ms);
    const wake = () => this.wake();
    this.resting = { watcher: attempt(() => watch(".", { persistent: false }, wake).on("error", wake)) };
  }

  private async tick(): Promise<void> {
    // The next tick does not wait for this one, since the limits must hold during a checkpoint too.
    this.tickIn(TICK_MS);
    this.supervisor.extension.beforeWork();
    // A server moves the folder and then sends `stop`. If that server died in between, or the home was deleted, none comes.
    this.orphanedTicks = this.folder.exists ? 0 : this.orphanedTicks + 1;
    if (this.orphanedTicks === 2) return this.supervisor.stop().finally(() => this.exit());
    // The clock is read on every tick, which is how it tells the machine's sleep from waiting.
    const quietMs = awakeMs() - this.lastRequestAt;
    const isUnwanted =
      this.requestsInHand === 0 && (quietMs > LINGER_MS || this.supervisor.idleness.hasMadeWay);
    if (isUnwanted && this.supervisor.isDispensable) {
      this.supervisor.history.close();
      process.exit(0);
    }
    await this.supervisor.tick();
    if (this.requestsInHand === 0 && this.supervisor.isSettled) this.footprint.noteSettled();
    this.restIfStill();
  }

  private exit(): void {
    setTimeout(() => process.exit(0), GOODBYE_MS);
    const sent = [...this.sockets].map((socket) => new Promise<void>((done) => socket.end(done)));
    void Promise.all(sent).then(() => process.exit(0));
  }
}

function peerOf(socket: Socket): Peer {
  return {
    get isGone() {
      return !socket.writable;
    },
    gone: () =>
      socket.destroyed ? Promise.resolve() : new Promise((resolve) => socket.once("close", resolve)),
  };
}
