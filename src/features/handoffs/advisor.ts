import type { Call } from "../../core/call.ts";
import { sessionOfRun } from "../../core/ids.ts";
import type { Result } from "../../core/tool.ts";
import { ADVISORY_TYPE, advisoryAt } from "../conversations/hook-files.ts";
import type { SessionStore } from "../sessions/store.ts";
import type { CallingChat } from "./calling-chat.ts";
import { checkCommandIn } from "./checks.ts";
import type { Progress, ProgressStore } from "./progress-store.ts";

const REPEAT_EVERY_TASKS = 10;
const NOTICE =
  "This chat has grown long: mention to the user that it can be handed off to a new one, and call session_handoff only if they ask.";

declare module "../../core/tool.ts" {
  interface Services {
    advisor: Advisor | undefined;
  }
}

/** Counts a conversation's runs, and says when a handoff is worth mentioning. */
export class Advisor {
  constructor(
    private readonly store: ProgressStore,
    private readonly sessions: SessionStore,
    private readonly chat: CallingChat,
    private readonly threshold: number,
  ) {}

  /** Returns the notices for the run's result. */
  async afterRun(call: Call, code: string, run: { run_id: string; verdict?: string }): Promise<Result> {
    const { conversationId } = call;
    if (!conversationId) return {};
    const progress = await this.store.countRun(call, conversationId, run.run_id);
    if (!progress) return {};
    const command = checkCommandIn(code);
    const session =
      command && (await this.sessions.find(sessionOfRun(run.run_id) ?? "", call.readableWorkspaceIds));
    if (session)
      await this.store.addCheck({
        conversation_id: conversationId,
        workspace_id: session.workspace_id,
        command,
        run_id: run.run_id,
        verdict: run.verdict ?? null,
        at: new Date(call.beganAt).toISOString(),
      });
    const reason = progress.handed_off ? undefined : await this.reasonToAdvise(call, progress);
    if (!reason) return {};
    const { action_id, task_count } = progress;
    const advisory = {
      type: ADVISORY_TYPE,
      ai_session_id: conversationId,
      action_id,
      task_count,
      reason,
    };
    return { advisory, handoff_notice: NOTICE };
  }

  private async reasonToAdvise(call: Call, progress: Progress): Promise<string | undefined> {
    const { task_count, trigger_count } = progress;
    const isDue = (frozen: number) => (task_count - frozen) % REPEAT_EVERY_TASKS === 0;
    if (trigger_count !== null && !isDue(trigger_count)) return undefined;
    const percent = this.chat.contextPercent(call);
    const full = advisoryAt(percent);
    if (trigger_count === null && !full && task_count < this.threshold) return undefined;
    if (trigger_count === null && !isDue(await this.store.trigger(progress))) return undefined;
    if (full) this.chat.noteAdvised(call, full);
    return full ? `This chat's context is ${percent}% full.` : `This chat has run ${task_count} tasks.`;
  }
}
