import { AFTER_FAILURE_MS, type Call, type Caller } from "../core/call.ts";
import { asRefusal } from "../core/errors.ts";
import { within } from "../core/timing.ts";
import type { Audit, Deed } from "../team/access/audit.ts";

/** What one call has set about changing. */
export class Changes {
  private readonly deeds: Deed[] = [];

  constructor(
    private readonly audit: Audit,
    private readonly caller: Caller,
    private readonly via: Call["via"],
    private readonly action: string,
  ) {}

  readonly announce: Call["willChange"] = async (workspaceId, subject, detail, action = this.action) => {
    const { caller, via } = this;
    const deed = { workspaceId, personId: caller.personId, via, action, subject, detail };
    await this.audit.record(deed);
    this.deeds.push(deed);
  };

  get workspaceIds(): string[] {
    return [...new Set(this.deeds.map(({ workspaceId }) => workspaceId))];
  }

  /** An entry cannot be taken back, so a second one says that the last change failed. */
  async fail(error: unknown): Promise<never> {
    const last = this.deeds.at(-1);
    if (last) {
      const detail = `${last.action}: ${asRefusal(error).code}`;
      await within(AFTER_FAILURE_MS, this.audit.record({ ...last, action: "failed", detail })).catch(
        () => {},
      );
    }
    throw error;
  }
}
