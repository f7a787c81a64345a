import type { Socket } from "node:net";

/** The connections that a relay carries, so that they end with it. */
export class OpenSockets {
  private readonly sockets = new Set<Socket>();

  hold(socket: Socket): Socket {
    this.sockets.add(socket);
    // A client may end its request and still wait for the answer.
    socket.allowHalfOpen = true;
    return socket
      .setNoDelay()
      .on("error", () => {})
      .on("close", () => this.sockets.delete(socket));
  }

  destroy(): void {
    for (const socket of this.sockets) socket.destroy();
  }
}
