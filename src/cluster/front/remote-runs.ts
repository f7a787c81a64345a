import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../core/errors.ts";
import type { RunReport, RunState, RunView } from "../../device/device.ts";
import type { Host } from "../wire/host-api.ts";
import type { Routes } from "./routes.ts";

const CANCEL_AGAIN_MS = 100;

type Look = (host: Host, view: RunView) => Promise<RunReport>;

/** Runs on other machines, where a request can be repeated or overtaken, and a reply lost. */
export class RemoteRuns {
  private readonly starting = new Set<string>();

  constructor(private readonly routes: Routes) {}

  start(sessionId: string, runId: string, view: RunView, look: Look): Promise<RunReport> {
    this.starting.add(runId);
    return this.report(sessionId, view, look).finally(() => this.starting.delete(runId));
  }

  /** A reply can be lost, so the device counts `recovered` as told only after a second call confirms that it arrived. */
  async report(sessionId: string, view: RunView, look: Look): Promise<RunReport> {
    const until = performance.now() + view.waitMs;
    const rest = () => ({ ...view, waitMs: Math.max(0, Math.ceil(until - performance.now())), isPeek: true });
    const report = await this.routes.ask(sessionId, (host) => look(host, rest()), { waitMs: view.waitMs });
    if (report.recovered && !view.isPeek && (report.state === "finished" || view.waitMs === 0)) {
      const heard = { waitMs: 0, mostBytes: 0 };
      // If this call fails, the next run reports `recovered` again.
      await this.routes
        .peek(sessionId, (host) => host.inspectRun(sessionId, report.run_id, heard))
        .catch(() => {});
    }
    return report;
  }

  async cancel(sessionId: string, runId: string): Promise<{ cancelled: boolean; state: RunState }> {
    for (;;) {
      const mayOvertake = this.starting.has(runId);
      try {
        return await this.routes.ask(sessionId, (host) => host.cancelRun(sessionId, runId));
      } catch (error) {
        if (!mayOvertake || !(error instanceof Refusal) || error.code !== "not_found") throw error;
        await sleep(CANCEL_AGAIN_MS);
      }
    }
  }
}
