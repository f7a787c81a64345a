import type { Caller } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { formatBytes } from "../../core/text.ts";
import { actionOf, clearsUp, type Result, type Tool } from "../../core/tool.ts";
import type { Device } from "../../device/device.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { PersonLimits } from "../settings.ts";
import { Accounts } from "./accounts.ts";
import { limitedDevice } from "./limited-device.ts";
import { OverLimit, refusalForTeam, resultForTeam, tooFast, tooManyAtOnce } from "./refusals.ts";
import { AccountStore } from "./store.ts";
import type { Tally } from "./tally.ts";

/** Each kind of call is counted apart, so that someone who has used up one kind can still look and clear up. */
const LANES = {
  work: "calls that run or write",
  reading: "calls that read",
  ending: "calls that stop, cancel or delete",
  requests: "requests other than valid tool calls",
};
type Lane = keyof typeof LANES;

const MINUTE_MS = 60_000;
const SESSIONS_NAMED = 5;

/** A team server's limits on each person. */
export class TeamLimits {
  /** The device that features are to use. */
  readonly device: Device;
  private readonly accounts: Accounts;
  private readonly lanes = new Map<string, { rate: Rate; inFlight: number }>();
  private readonly limits: PersonLimits;

  constructor({ personLimits, cluster }: Settings, db: Database, device: Device) {
    this.limits = personLimits;
    this.accounts = new Accounts(personLimits, device, new AccountStore(db, cluster !== undefined));
    this.device = limitedDevice(device, this.accounts);
  }

  /** Counts a request that is not a tool call. A refusal has `retry_after_seconds` in its details. */
  countRequest(caller: Caller): void {
    const refusal = this.count(caller, "requests");
    if (refusal) throw refusal;
  }

  /** Gives the refusal, if there is one. `input` is absent when the arguments could not be read. */
  countCall(caller: Caller, tool: Tool, input: Result | undefined): Refusal | undefined {
    return this.count(caller, input ? laneOf(tool, input) : "requests");
  }

  async admit(caller: Caller, tool: Tool, input: Result, work: () => Promise<Result>): Promise<Result> {
    const name = laneOf(tool, input);
    const lane = this.lane(caller, name);
    if (lane.inFlight >= this.limits.callsAtOnce) throw tooManyAtOnce(this.limits.callsAtOnce, LANES[name]);
    lane.inFlight++;
    try {
      return resultForTeam(await work());
    } catch (error) {
      if (error instanceof OverLimit) throw await this.explain(error, caller);
      throw error instanceof Refusal ? refusalForTeam(error) : error;
    } finally {
      lane.inFlight--;
    }
  }

  private count(caller: Caller, name: Lane): Refusal | undefined {
    const seconds = this.lane(caller, name).rate.take();
    return seconds > 0 ? tooFast(this.limits.callsPerMinute, LANES[name], seconds) : undefined;
  }

  private lane({ personId }: Caller, name: Lane): { rate: Rate; inFlight: number } {
    const key = `${personId} ${name}`;
    const lane = this.lanes.get(key) ?? { rate: new Rate(this.limits.callsPerMinute), inFlight: 0 };
    this.lanes.set(key, lane);
    return lane;
  }

  /** Names the sessions that take the most, of those that this caller may see. No list shows a throw-away one. */
  private async explain(
    { personId, resource, code, message, remedy }: OverLimit,
    caller: Caller,
  ): Promise<Refusal> {
    if (personId !== caller.personId) {
      return new Refusal(
        code,
        `That session counts against a colleague, who has reached their limit on ${resource}.`,
        "Ask them to free some, or make a copy of your own: save it with session_snapshot, and restore that.",
      );
    }
    const { tallies } = this.accounts.of(personId);
    const bytesOf = ({ diskBytes, use }: Tally) => (resource === "disk" ? diskBytes : use.memoryBytes);
    const { store } = this.accounts;
    const workspaceIds = caller.workspaces.map(({ id }) => id);
    const held = (await (store.isCluster ? store.placedOf(personId) : store.sessionsOf(personId)))
      .filter((row) => workspaceIds.includes(row.workspace_id))
      .flatMap((row) => tallies.get(row.session_id) ?? [])
      .filter((tally) => resource === "disk" || tally.isLive)
      .map((tally) => ({ sessionId: tally.sessionId, bytes: bytesOf(tally) }));
    if (store.isCluster && resource === "disk")
      held.push(...(await store.largestHibernated(personId, workspaceIds, SESSIONS_NAMED)));
    const largest = held
      .sort((a, b) => b.bytes - a.bytes)
      .slice(0, SESSIONS_NAMED)
      .map(({ sessionId, bytes }) => `${sessionId} (${formatBytes(bytes)})`);
    const named = largest.length > 0 ? ` The largest: ${largest.join(", ")}.` : "";
    return new Refusal(code, message + named, remedy);
  }
}

function laneOf(tool: Tool, input: Result): Lane {
  if (actionOf(tool, input) === null) return "reading";
  return clearsUp(tool, input) ? "ending" : "work";
}

/** A bucket that holds a minute's worth of calls, and fills evenly. */
class Rate {
  private left: number;
  private filledAt = performance.now();

  constructor(private readonly perMinute: number) {
    this.left = perMinute;
  }

  /** Gives 0 when the call may go ahead, and else the seconds until one may. */
  take(): number {
    const now = performance.now();
    this.left = Math.min(this.perMinute, this.left + ((now - this.filledAt) * this.perMinute) / MINUTE_MS);
    this.filledAt = now;
    if (this.left < 1) return Math.ceil(((1 - this.left) * MINUTE_MS) / this.perMinute / 1000);
    this.left--;
    return 0;
  }
}
