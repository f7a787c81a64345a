import type { MiddlewareHandler } from "hono";
import { matchedRoutes } from "hono/route";
import type { TeamEnv } from "./admission.ts";
import type { Drain } from "./drain.ts";
import { whenOver } from "./exchange.ts";
import type { Log } from "./log.ts";
import type { Metrics } from "./metrics.ts";
import { TurnedAway } from "./refusals.ts";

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
      const reason = context.error instanceof TurnedAway ? context.error.reason : undefined;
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

function draining(): TurnedAway {
  return new TurnedAway(
    "draining",
    "The server is stopping, and takes no new requests.",
    "Try again shortly. Sessions and their runs live on.",
  );
}
