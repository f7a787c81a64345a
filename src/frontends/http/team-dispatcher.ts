import type { Dispatcher, Request } from "../../dispatch/dispatcher.ts";
import { type Reply, refusalReply } from "../../dispatch/reply.ts";
import type { Admission } from "./admission.ts";
import type { Log } from "./log.ts";
import type { Metrics } from "./metrics.ts";
import type { Drain } from "./requests.ts";

/** The team server's way to the dispatcher, for MCP and the page alike. */
export class TeamDispatcher {
  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly metrics: Metrics,
    private readonly log: Log,
    private readonly drain: Drain,
  ) {}

  async dispatch(admission: Admission, request: Request): Promise<Reply> {
    const [began, release] = [performance.now(), this.drain.hold()];
    this.metrics.callsInFlight.inc();
    const reply = await this.whileAdmitted(admission, request).catch((error: unknown) =>
      refusalReply(request.tool, error),
    );
    this.metrics.callsInFlight.dec();
    this.record(request, reply, performance.now() - began);
    release();
    return reply;
  }

  /** Nothing that happens after a revocation is told to the token's holder. The run itself goes on. */
  private async whileAdmitted(admission: Admission, request: Request): Promise<Reply> {
    const tell = request.progress;
    const progress =
      tell && ((message: string) => void admission.holds().then((holds) => holds && tell(message)));
    const reply = await this.dispatcher.dispatch({ ...request, progress });
    await admission.confirm();
    return reply;
  }

  private record(
    { tool: { name: tool }, via, caller }: Request,
    { result, refused }: Reply,
    ms: number,
  ): void {
    const outcome = refused ? String(result.code) : result.ok === false ? "failed" : "ok";
    this.metrics.calls.inc({ tool, via, outcome });
    this.metrics.callSeconds.observe({ tool }, ms / 1000);
    // The page's calls are logged at debug level, since an open page asks every few seconds.
    const level = outcome === "internal" ? "error" : via === "page" && !refused ? "debug" : "info";
    this.log[level]({ tool, via, outcome, ms: Math.round(ms), person_id: caller.personId }, "call");
  }
}
