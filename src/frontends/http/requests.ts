import { setImmediate } from "node:timers/promises";
import type { HttpBindings } from "@hono/node-server";
import type { MiddlewareHandler } from "hono";
import { matchedRoutes } from "hono/route";
import { deferred } from "../../core/timing.ts";
import type { TeamEnv } from "./admission.ts";
import type { Log } from "./log.ts";
import type { Metrics } from "./metrics.ts";
import { HttpRefusal } from "./refusals.ts";

// What proxies log for a client that went away.
const DROPPED = 499;

/** Follows each request until its last byte has left, which for a stream is long after its handler returned. */
export function followRequests(metrics: Metrics, log: Log, drain: Drain): MiddlewareHandler<TeamEnv> {
  return async (context, next) => {
    const { outgoing } = context.env;
    const [began, release] = [performance.now(), drain.hold()];
    whenOver(context.env, () => {
      // The route is the pattern that matched, and never the path, which is the sender's own text.
      const route = matchedRoutes(context).findLast(({ path }) => path !== "/*")?.path ?? "other";
      const status = outgoing.writableFinished ? outgoing.statusCode : DROPPED;
      const reason = context.error instanceof HttpRefusal ? context.error.reason : undefined;
      metrics.requests.inc({ route, status });
      if (reason) metrics.refusals.inc({ reason });
      const level = status >= 500 ? "warn" : status >= 400 && status !== 405 ? "info" : "debug";
      const [ms, person_id] = [Math.round(performance.now() - began), context.get("caller")?.personId];
      log[level]({ method: context.req.method, route, status, reason, ms, person_id }, "request");
      release();
    });
    try {
      if (drain.hasBegun) throw draining();
      await next();
    } finally {
      if (drain.hasBegun) outgoing.setHeader("Connection", "close");
    }
  };
}

function draining(): HttpRefusal {
  return new HttpRefusal(
    "draining",
    "The server is stopping, and takes no new requests.",
    "Try again shortly. Sessions and their runs live on.",
  );
}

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

/** Counts the work in hand, so that a server can finish it before it exits. */
export class Drain {
  hasBegun = false;
  readonly begun = deferred();
  private inHand = 0;
  private readonly emptied = deferred<true>();

  /** Counts one piece of work. Returns the function to call, once, when the work is done. */
  hold(): () => void {
    this.inHand++;
    return () => {
      if (--this.inHand === 0 && this.hasBegun) this.emptied.resolve(true);
    };
  }

  begin(): Promise<true> {
    this.hasBegun = true;
    this.begun.resolve();
    this.hold()();
    return this.emptied.promise;
  }
}
