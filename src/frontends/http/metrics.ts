import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { build } from "../../core/build.ts";
import { MB } from "../../core/text.ts";
import { DEVICE_STATES, type ListedDevice } from "../../team/devices/shapes.ts";
import type { ClusterHealth } from "./health.ts";
import { REASONS } from "./refusals.ts";

const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 45];
const DEVICE_FIGURES: [string, string, (device: ListedDevice) => number][] = [
  ["device_sessions", "The sessions that a device owns.", (device) => device.sessions],
  ["device_most_sessions", "How many it takes.", (device) => device.most_sessions],
  ["device_load_per_core", "Its load average over a minute.", (device) => device.load / device.cores],
  ["device_free_memory_bytes", "Its available memory.", (device) => device.free_memory_mb * MB],
  ["device_free_disk_bytes", "The room on its home's disk.", (device) => device.free_disk_mb * MB],
];

/** Every label's values come from a fixed list of ours or from the devices, and none from a request. */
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

  constructor(isDatabaseUp: () => Promise<boolean>, clusterHealth?: () => Promise<ClusterHealth>) {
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
    if (clusterHealth) this.watchCluster(clusterHealth);
  }

  private watchCluster(health: () => Promise<ClusterHealth>): void {
    const gauge = (
      name: string,
      help: string,
      labelNames: string[],
      fill: (gauge: Gauge, now: ClusterHealth) => void,
    ) =>
      new Gauge({
        ...this.named(name, help),
        labelNames,
        async collect() {
          const now = await health();
          this.reset();
          fill(this, now);
        },
      });
    gauge("nats_up", "1 while NATS answers.", [], (up, { nats }) => up.set(Number(nats)));
    gauge("s3_up", "1 while S3 answers.", [], (up, { s3 }) => up.set(Number(s3)));
    gauge("devices", "The cluster's devices.", ["state"], (count, { devices }) => {
      for (const state of DEVICE_STATES)
        count.set({ state }, devices.filter((one) => one.state === state).length);
    });
    for (const [name, help, figureOf] of DEVICE_FIGURES) {
      gauge(name, help, ["device", "device_id"], (figure, { devices }) => {
        for (const one of devices)
          if (one.state !== "down") figure.set({ device: one.name, device_id: one.device_id }, figureOf(one));
      });
    }
  }

  private named(name: string, help: string): { name: string; help: string; registers: Registry[] } {
    return { name: `sessionwell_${name}`, help, registers: [this.registry] };
  }
}
