import { hash } from "node:crypto";
import { type Call, confinedTo } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { newId } from "../../core/ids.ts";
import { counted, quote } from "../../core/text.ts";
import type { Parsed, Returned } from "../../core/tool.ts";
import { durably } from "../../infra/db/records/checks.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { Clock } from "../../infra/home/clock.ts";
import { mask } from "../../infra/secrets/screen.ts";
import { SessionStore } from "../sessions/store.ts";
import type { Observation, Observer } from "./observer.ts";
import { conversationOf, type Progress, type ProgressStore } from "./progress-store.ts";
import { HANDOFF_FORMAT, type HandoffRecord } from "./record.ts";
import { rulesAfter } from "./rules.ts";
import { refuseSecrets } from "./screening.ts";
import type { handedOff, handoffInput, status } from "./shapes.ts";
import type { HandoffStore, StoredHandoff } from "./store.ts";
import { warningsAbout } from "./warnings.ts";

export type HandoffInput = Parsed<typeof handoffInput>;
type HandedOff = Returned<typeof handedOff>;

declare module "../../core/tool.ts" {
  interface Services {
    handoffs: Handoffs;
  }
}

/** Writes handoffs, for the chat that hands off. */
export class Handoffs {
  constructor(
    private readonly db: Database,
    private readonly store: HandoffStore,
    private readonly progress: ProgressStore,
    private readonly observer: Observer,
    private readonly threshold: number,
    private readonly clock: Clock,
  ) {}

  async status(call: Call): Promise<Returned<typeof status>> {
    const ai_session_id = conversationOf(call);
    const { observed, notChecked } = await this.observer.observe(call, ai_session_id, { saves: false });
    const { handed_off, task_count, trigger_count, action_id, workflow_id, rules } =
      await this.progress.toRead(call, ai_session_id);
    return {
      ai_session_id,
      status: handed_off ? "HANDED_OFF" : "ACTIVE",
      task_count,
      handoff_threshold: this.threshold,
      handoff_trigger_count: trigger_count,
      action_id,
      action_state: trigger_count !== null && !handed_off ? "PENDING" : "AVAILABLE",
      workflow_id,
      rules: JSON.parse(rules),
      observed,
      not_checked: notChecked,
    };
  }

  async handOff(call: Call, input: HandoffInput): Promise<HandedOff> {
    refuseSecrets(input);
    await this.check(call);
    // A chat that was carried on never chose to end, and often goes on once its limit has reset.
    const latest = await this.store.latestBy(call, conversationOf(call));
    if (latest?.claimedBy && latest.handoff.written_by === "server")
      await this.progress.reopen(await this.progress.of(call, conversationOf(call)));
    const used = await this.admit(call, input, this.db);
    if (used.replay) return used.replay;
    // Only this workspace is observed, since its members will read all that is seen.
    const confined = confinedTo(call, call.writeWorkspaceId());
    const observation = await this.observer.observe(confined, conversationOf(call), { saves: true });
    const warnings = await warningsAbout(input.handoff_prompt, observation, observation.git);
    const leftBehind = await this.leftBehind(confined);
    const result = await this.commit(confined, input, observation, "model", warnings);
    return { ...result, warnings: [...result.warnings, ...leftBehind] };
  }

  /** Checks the chat's rules and earlier handoffs for damage. Call it before `commit`, which builds on them. */
  async check(call: Call): Promise<void> {
    await this.store.check();
    await this.progress.check(conversationOf(call));
  }

  /** Warns of sessions in other workspaces. The warning is for the author alone, and so is never stored. */
  async leftBehind(call: Call): Promise<string[]> {
    const held = await new SessionStore(this.db).heldBy(conversationOf(call));
    return call.caller.workspaces.flatMap(({ id, name }) => {
      const left = held.filter(
        (row) => row.workspace_id === id && id !== call.workspaceId && !row.throw_away,
      );
      if (left.length === 0) return [];
      return `This handoff leaves out ${counted(left.length, "session")} in the workspace ${quote(name)}. To pass that work on, hand off again with workspace_id ${id}.`;
    });
  }

  /** Stores a handoff. Everything is checked again in the transaction, where no other caller can come between. */
  async commit(
    call: Call,
    input: HandoffInput,
    observation: Observation,
    author: HandoffRecord["written_by"],
    warnings: string[],
  ): Promise<HandedOff> {
    const [handoff_id, workspace_id] = [newId("hand"), call.writeWorkspaceId()];
    await call.willChange(workspace_id, handoff_id);
    return durably(this.db, async (tx) => {
      const { replay, progress, revised } = await this.admit(call, input, tx);
      if (replay) return replay;
      const { rules, misses } = rulesAfter(JSON.parse(progress.rules), {
        add: input.rules,
        retire: input.retire_rules,
      });
      const handoff = recordOf(input, observation, {
        handoff_id,
        workflow_id: progress.workflow_id,
        created_at: this.clock.latest(),
        written_by: author,
        rules,
        warnings: [...warnings, ...misses].map(mask),
      });
      const { conversation_id, person_id, action_id } = progress;
      await this.store.add(
        tx,
        {
          conversation_id,
          workspace_id,
          person_id,
          action_id,
          worktree: handoff.observed.worktree,
          revises: revised?.handoff_id ?? null,
        },
        handoff,
      );
      await this.progress.update(tx, conversation_id, {
        handed_off: 1,
        action_id: newId("act"),
        rules: JSON.stringify(rules),
      });
      return resultOf({ handoff, workspace_id }, false);
    });
  }

  private async admit(
    call: Call,
    input: HandoffInput,
    db: Database,
  ): Promise<{ progress: Progress; replay?: HandedOff; revised?: StoredHandoff | undefined }> {
    const progress = await this.progress.of(call, conversationOf(call), db);
    const { conversation_id, action_id, workflow_id, task_count, trigger_count } = progress;
    const anywhere = { ...call, readableWorkspaceIds: call.caller.workspaces.map(({ id }) => id) };
    const original = await this.store.find(anywhere, "action_id", input.action_id, db);
    if (original?.conversation_id === conversation_id) {
      const differs = original.handoff.request_hash !== hashOf(input);
      const warning =
        "This action_id was used before with other text, which stands. To revise the handoff, get a new action_id from get_ai_session_status.";
      return { progress, replay: resultOf(original, true, differs ? [warning] : []) };
    }
    const remedy = "Take the values from get_ai_session_status, and call again.";
    if (input.action_id !== action_id)
      throw new Refusal("validation", "That action_id is not this conversation's.", remedy);
    if (input.workflow_id && input.workflow_id !== workflow_id)
      throw new Refusal("validation", "That workflow_id is not this conversation's.", remedy);
    if (input.task_count < (trigger_count ?? 0) || input.task_count > task_count) {
      const frozen =
        trigger_count === null ? "no count is frozen yet" : `the frozen count is ${trigger_count}`;
      throw new Refusal(
        "validation",
        `task_count is ${input.task_count}, but ${frozen} and the live count is ${task_count}.`,
        remedy,
      );
    }
    const latest = await this.store.latestBy(confinedTo(call, call.writeWorkspaceId()), conversation_id, db);
    // A chat that has resumed a handoff since starts afresh, but never has two open handoffs in one workspace.
    const revised = progress.handed_off || !latest?.claimedBy ? latest : undefined;
    if (revised?.claimedBy) {
      throw new Refusal(
        "conflict",
        `This chat's handoff ${revised.handoff_id} has been claimed by ${revised.claimedBy}, and can no longer be revised.`,
        "Tell the user what has changed, so that they can pass it on to the new chat.",
      );
    }
    return { progress, revised };
  }
}

export function recordOf(
  input: HandoffInput,
  { observed, notChecked, tree, lastRuns }: Observation,
  rest: Pick<
    HandoffRecord,
    "handoff_id" | "workflow_id" | "created_at" | "written_by" | "rules" | "warnings"
  >,
): HandoffRecord {
  return {
    format: HANDOFF_FORMAT,
    ...rest,
    handoff_prompt: input.handoff_prompt,
    summary_title: input.summary_title?.replaceAll(/\s*[\r\n]\s*/g, " ") ?? null,
    awaiting_user: input.awaiting_user,
    observed,
    not_checked: notChecked,
    request_hash: hashOf(input),
    tree: tree
      ? {
          commit: tree.commit,
          dirty: tree.dirty.map((file) => ({ ...file, path: mask(file.path) })),
          dirtyCount: tree.dirtyCount,
        }
      : null,
    last_runs: lastRuns,
  };
}

function hashOf({ handoff_prompt, summary_title, rules, retire_rules, awaiting_user }: HandoffInput): string {
  return hash("sha256", JSON.stringify([handoff_prompt, summary_title, rules, retire_rules, awaiting_user]));
}

/** The phrase has no character that a shell would act on, so that it can be pasted anywhere. */
export function resumePhrase(handoffId: string): string {
  return `Resume Sessionwell handoff ${handoffId} with session_resume`;
}

function resultOf(
  {
    workspace_id,
    handoff: { handoff_id, observed, not_checked, warnings },
  }: Pick<StoredHandoff, "workspace_id" | "handoff">,
  replayed: boolean,
  more: string[] = [],
): HandedOff {
  return {
    handoff_id,
    workspace_id,
    resume_phrase: resumePhrase(handoff_id),
    observed,
    not_checked,
    warnings: [...warnings, ...more],
    replayed,
  };
}
