/** A chat's standing rules. `session_rules`, handoffs and resumes all change the one list in the chat's progress. */
import type { Call } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { quote, sentences } from "../../core/text.ts";
import type { Parsed, Returned } from "../../core/tool.ts";
import { durably } from "../../infra/db/records/checks.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { CallingChat } from "./calling-chat.ts";
import { conversationOf, type ProgressStore } from "./progress-store.ts";
import { refuseSecrets } from "./screening.ts";
import { type listedRules, MOST_RULES, type rulesInput } from "./shapes.ts";

type Change = Parsed<typeof rulesInput>;

const AFTER_HANDOFF =
  "This chat has been handed off, and its handoff keeps the rules as they were. Tell the user, so that they can hand off again or tell the new chat.";

declare module "../../core/tool.ts" {
  interface Services {
    rules: Rules;
  }
}

export class Rules {
  constructor(
    private readonly db: Database,
    private readonly progress: ProgressStore,
    private readonly chat: CallingChat,
  ) {}

  /** A fork starts with its original's rules. Call this before a chat's rules are changed or passed on. */
  async inherit(call: Call): Promise<void> {
    await this.chat.inheritRules?.(call, async (inherited) => {
      const conversationId = conversationOf(call);
      await this.progress.check(conversationId);
      await durably(this.db, async (tx) => {
        const own: string[] = JSON.parse((await this.progress.of(call, conversationId, tx)).rules);
        await this.progress.update(tx, conversationId, {
          rules: JSON.stringify([...new Set([...inherited, ...own])]),
        });
      });
    });
  }

  async list(call: Call): Promise<Returned<typeof listedRules>> {
    return { rules: JSON.parse((await this.progress.toRead(call, conversationOf(call))).rules) };
  }

  async change(call: Call, change: Change): Promise<Returned<typeof listedRules>> {
    refuseSecrets(change, "call again");
    const conversationId = conversationOf(call);
    await this.progress.check(conversationId);
    const detail = `${change.add.length} to add, ${change.retire.length} to retire`;
    await call.willChange(call.writeWorkspaceId(), conversationId, detail);
    return durably(this.db, async (tx) => {
      const before = await this.progress.of(call, conversationId, tx);
      const { rules, misses } = rulesAfter(JSON.parse(before.rules), change);
      const stored = JSON.stringify(rules);
      await this.progress.update(tx, conversationId, { rules: stored });
      const isTooLate = before.handed_off === 1 && stored !== before.rules;
      return { rules, note: sentences(...misses, isTooLate && AFTER_HANDOFF) };
    });
  }
}

export function isChange({ add, retire }: Change): boolean {
  return add.length + retire.length > 0;
}

/** `misses` has a sentence for each text to retire that is no rule. */
export function rulesAfter(held: string[], { add, retire }: Change): { rules: string[]; misses: string[] } {
  const rules = [...new Set([...held.filter((rule) => !retire.includes(rule)), ...add])];
  if (rules.length > MOST_RULES) {
    throw new Refusal(
      "resource_exhausted",
      `A workflow holds at most ${MOST_RULES} rules, and this makes ${rules.length}.`,
      "Retire some, with retire in session_rules or retire_rules in session_handoff.",
    );
  }
  const missed = retire.filter((rule) => !held.includes(rule));
  return {
    rules,
    misses: missed.map((rule) => `No rule has exactly the text ${quote(rule)}, so none was retired for it.`),
  };
}
