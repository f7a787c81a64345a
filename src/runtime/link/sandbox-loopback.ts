/** Connects to a port on the loopback where a session's code listens. */
import { type ChildProcess, spawn } from "node:child_process";
import { connect, type Socket } from "node:net";

// A server that is told "localhost" takes one of the two.
const ADDRESSES = ["127.0.0.1", "::1"];

// This runs outside the sandbox and in its network, and hands back each connection that it is asked for.
// It reads nothing, since a server may speak first while its socket waits to be handed back.
const CONNECT = `process.on("message", ([id, host, port]) => {
  const socket = require("net").connect({ host, port, allowHalfOpen: true }).pause();
  socket.on("error", () => process.send(id)).on("connect", () => process.send(id, socket));
})`;

type Dial = (host: string, port: number) => Promise<Socket | undefined>;

export interface Loopback {
  /** Gives undefined where nothing listens. */
  connect(port: number): Promise<Socket | undefined>;
  close(): void;
}

export const sharedLoopback: Loopback = {
  connect: (port) =>
    firstThatAnswers(port, (host) => {
      const socket = connect({ host, port, allowHalfOpen: true });
      return new Promise((resolve) =>
        socket.on("connect", () => resolve(socket)).on("error", () => resolve(undefined)),
      );
    }),
  close: () => {},
};

/** Follows the session from one sandbox to the next. */
export class OwnLoopback implements Loopback {
  private helper: Helper | undefined;

  constructor(private readonly wayIntoNetwork: () => Promise<string[] | undefined>) {}

  async connect(port: number): Promise<Socket | undefined> {
    const command = await this.wayIntoNetwork();
    if (!command) return undefined;
    if (!this.helper?.serves(command)) {
      this.close();
      this.helper = new Helper(command);
    }
    return firstThatAnswers(port, this.helper.dial);
  }

  close(): void {
    this.helper?.child.kill();
  }
}

class Helper {
  readonly child: ChildProcess;
  private readonly waiting = new Map<number, (socket?: Socket) => void>();
  private lastId = 0;

  constructor(private readonly command: string[]) {
    const [program = "", ...args] = command;
    this.child = spawn(program, [...args, process.execPath, "-e", CONNECT], {
      cwd: "/",
      env: {},
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
    const giveUp = () => {
      for (const answer of this.waiting.values()) answer();
    };
    this.child.on("error", giveUp).on("exit", giveUp);
    this.child.on("message", (id, socket) => this.waiting.get(Number(id))?.(socket as Socket | undefined));
  }

  serves(command: string[]): boolean {
    return this.child.connected && command.join() === this.command.join();
  }

  readonly dial: Dial = (host, port) => {
    const id = ++this.lastId;
    const answer = new Promise<Socket | undefined>((resolve) => this.waiting.set(id, resolve));
    this.child.send([id, host, port]);
    return answer.finally(() => this.waiting.delete(id));
  };
}

async function firstThatAnswers(port: number, dial: Dial): Promise<Socket | undefined> {
  for (const host of ADDRESSES) {
    const socket = await dial(host, port);
    if (socket) return socket;
  }
  return undefined;
}
