import { setImmediate } from "node:timers/promises";
import type { HttpBindings } from "@hono/node-server";

/** A call on SQLite may never yield, and a close is seen only after a whole turn of the event loop. */
export async function hasDropped({ incoming: { socket } }: HttpBindings): Promise<boolean> {
  await setImmediate();
  await setImmediate();
  return !socket.writable;
}

/** Calls `done` once, when the answer has left or never will. */
export function whenOver({ incoming: { socket }, outgoing }: HttpBindings, done: () => void): void {
  let isOver = false;
  function end(): void {
    if (isOver) return;
    isOver = true;
    socket.off("close", end);
    done();
  }
  outgoing.on("close", end);
  // An answer that is queued behind another is not told when its connection drops.
  if (!outgoing.socket) socket.setMaxListeners(0).on("close", end);
}
