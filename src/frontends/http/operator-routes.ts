import { hash, timingSafeEqual } from "node:crypto";
import { Hono } from "hono";
import { type Authenticator, bearerIn, type TeamEnv } from "./admission.ts";
import type { ClusterHealth } from "./health.ts";
import type { Metrics } from "./metrics.ts";
import { HttpRefusal } from "./refusals.ts";

interface Parts {
  authenticator: Authenticator;
  metrics: Metrics;
  metricsToken: string | undefined;
  isDatabaseUp(): Promise<boolean>;
  clusterHealth: (() => Promise<ClusterHealth>) | undefined;
}

export function operatorRoutes({
  authenticator,
  metrics,
  metricsToken,
  isDatabaseUp,
  clusterHealth,
}: Parts): Hono<TeamEnv> {
  const routes = new Hono<TeamEnv>();
  routes.get("/healthz", async (context) => {
    const [isUp, cluster] = await Promise.all([isDatabaseUp(), clusterHealth?.()]);
    if (!isUp) {
      throw new HttpRefusal(
        "database_down",
        "The database is not answering.",
        "Check the database. The server recovers by itself when it is back.",
      );
    }
    if (cluster && !cluster.nats) {
      throw new HttpRefusal(
        "nats_down",
        "NATS is not answering.",
        "Check NATS. The server recovers by itself when it is back.",
      );
    }
    // A lack of S3 or of devices does not fail the check, since no other front end would do better.
    const ready = cluster?.devices.filter(({ state }) => state === "ready").length;
    const parts = cluster && { nats: cluster.nats, s3: cluster.s3, devices_ready: ready };
    return context.json({ ok: true, ...parts }, 200, { "Cache-Control": "no-store" });
  });
  routes.get("/metrics", async (context) => {
    const token = bearerIn(context.req.header("authorization"));
    // The scraper's own secret needs no database, so the figures are there during an outage too.
    if (!(token && metricsToken && isSame(token, metricsToken))) await authenticator.admit(token);
    return context.body(await metrics.registry.metrics(), 200, {
      "Content-Type": metrics.registry.contentType,
      "Cache-Control": "no-store",
    });
  });
  return routes;
}

function isSame(given: string, secret: string): boolean {
  return timingSafeEqual(hash("sha256", given, "buffer"), hash("sha256", secret, "buffer"));
}
