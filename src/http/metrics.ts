import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { build } from "../core/build.ts";
import { REASONS } from "./refusals.ts";

const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 45];

/** Every label's values come from a fixed list of ours, and none from a request. */
export class Metrics {
  readonly registry = new Registry();

  readonly calls = new Counter({
    ...this.named("calls_total", "Tool calls, by outcome: ok, failed (the code did), or a refusal's code."),
    labelNames: ["tool", "via", "outcome"],
  });
  readonly callSeconds = new Histogram({
    ...this.named("call_duration_seconds", "How long tool calls took to answer."),
    labelNames: ["tool"],
    buckets: SECONDS,
  });
  readonly callsInFlight = new Gauge(this.named("calls_in_flight", "Tool calls not yet answered."));
  readonly requests = new Counter({
    ...this.named("http_requests_total", "HTTP requests. The status 499 is a connection that dropped."),
    labelNames: ["route", "status"],
  });
  readonly refusals = new Counter({
    ...this.named("http_refusals_total", "Requests that were turned away before they reached a tool."),
    labelNames: ["reason"],
  });

  constructor(isDatabaseUp: () => Promise<boolean>) {
    collectDefaultMetrics({ register: this.registry });
    // A rate can see the first refusal only if the series was there before it.
    for (const reason of Object.keys(REASONS)) this.refusals.inc({ reason }, 0);
    new Gauge({ ...this.named("build_info", "The version that runs."), labelNames: ["version"] }).set(
      { version: build.version },
      1,
    );
    new Gauge({
      ...this.named("database_up", "1 while the database answers."),
      async collect() {
        this.set(Number(await isDatabaseUp()));
      },
    });
  }

  private named(name: string, help: string): { name: string; help: string; registers: Registry[] } {
    return { name: `sessionwell_${name}`, help, registers: [this.registry] };
  }
}
