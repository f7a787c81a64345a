import type { Call } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import type { Result } from "../../core/tool.ts";
import {
  type Applied,
  type ApplyDevice,
  type ApplyPlan,
  type ChangesPage,
  type ChangesQuery,
  withoutApplyCommand,
} from "../../device/changes.ts";
import type { Device } from "../../device/device.ts";
import type { Sessions } from "../sessions/sessions.ts";

declare module "../../core/tool.ts" {
  interface Services {
    changes: Changes;
  }
}

/** A session's private changes to the project. `apply` and `takeBack` may follow only from a person's own word. */
export class Changes {
  constructor(
    private readonly sessions: Sessions,
    private readonly device: Device,
    private readonly settings: Settings,
  ) {}

  async read(call: Call, sessionId: string, query: ChangesQuery): Promise<ChangesPage> {
    await this.sessions.use(call, sessionId);
    return this.sessions.withLoss(call, sessionId, this.device.readChanges(sessionId, query));
  }

  async plan(call: Call, sessionId: string, paths: string[]): Promise<ApplyPlan> {
    await this.sessions.use(call, sessionId);
    const plan = await (await this.applier(sessionId)).plan(sessionId, paths);
    const { withSetupFolded } = await import("../notebooks/setup/first-cell.ts");
    return { ...plan, diff: withSetupFolded(plan.diff) };
  }

  async apply(call: Call, sessionId: string, applyId: string): Promise<Applied> {
    const { workspace_id } = await this.sessions.use(call, sessionId);
    const applier = await this.applier(sessionId);
    await call.willChange(workspace_id, sessionId, applyId, "apply");
    return applier.carryOut(sessionId, applyId);
  }

  async discard(applyId: string): Promise<void> {
    await (await this.applier()).discard(applyId);
  }

  async takeBack(call: Call, applyId: string): Promise<Applied> {
    const applier = await this.applier();
    await call.willChange(call.writeWorkspaceId(), applyId, "taken back", "apply");
    return applier.takeBack(applyId);
  }

  async appliesOf(call: Call, sessionId: string): ReturnType<ApplyDevice["appliesOf"]> {
    await this.sessions.use(call, sessionId);
    return this.canApply ? (await this.applier()).appliesOf(sessionId) : [];
  }

  /** Takes back any apply that a crash cut off, and says so. */
  async recover(): Promise<string[]> {
    return (await this.device.applier?.())?.recover() ?? [];
  }

  get canApply(): boolean {
    return this.device.applier !== undefined && !this.settings.team;
  }

  /** A supervisor does not know who serves its session, so a note's way to apply is put right here. */
  withWayToApply(result: Result): Result {
    if (this.canApply) return result;
    const { note, sessions } = result;
    return {
      ...result,
      ...(typeof note === "string" && { note: withoutApplyCommand(note) }),
      ...(Array.isArray(sessions) && {
        sessions: sessions.map((one) => (one?.note ? this.withWayToApply(one) : one)),
      }),
    };
  }

  private applier(sessionId = "SESSION"): Promise<ApplyDevice> {
    if (this.device.applier && this.canApply) return this.device.applier();
    throw new Refusal(
      "permission_denied",
      "The session's project is a folder on a shared machine, which this server never writes.",
      `Apply the diff from session_changes to your own checkout. The operator can run there: sessionwell diff ${sessionId} | git apply`,
    );
  }
}
