/** What Claude Code records of tokens and of the plan's limits. */
import { countOf, type Loose, objectOf, objectsOf, textOf, timeOf } from "../../transcripts/loose.ts";
import type { PlanLimit, Response } from "../../transcripts/summary.ts";
import { safeLine } from "../../transcripts/words.ts";

/** These iterations are billed, and the top level of `usage` leaves them out. */
const BILLED_APART = new Set<unknown>(["advisor_message", "compaction"]);
const LONGEST_MODEL = 200;

/** The responses that one message is billed as: its own, and then those of its advisors. */
export function responsesOf(id: string, message: Loose, at: string): Response[] {
  const usage = objectOf(message.usage);
  const seconds = Math.floor(Date.parse(at) / 1000);
  const model = modelOf(message.model);
  const own = responseOf(id, usage, seconds, model && usage.speed === "fast" ? `${model} (fast)` : model);
  const iterations = objectsOf(usage.iterations);
  if (iterations.length > 1) own[8] = countOf(promptSizeOf(usage));
  const apart = iterations.flatMap((one, index) =>
    BILLED_APART.has(one.type)
      ? [responseOf(`${id} ${index}`, one, seconds, modelOf(one.model) ?? model)]
      : [],
  );
  return [own, ...apart];
}

/** With several iterations the top level is their sum, and only the last one fills the context. */
export function promptSizeOf(usage: Loose): number {
  const last = objectsOf(usage.iterations).findLast(({ type }) => type === "message") ?? usage;
  return (
    countOf(last.input_tokens) +
    countOf(last.cache_creation_input_tokens) +
    countOf(last.cache_read_input_tokens)
  );
}

function responseOf(id: string, usage: Loose, seconds: number, model: string | undefined): Response {
  return [
    id,
    countOf(usage.input_tokens),
    countOf(usage.output_tokens),
    countOf(usage.cache_creation_input_tokens),
    countOf(usage.cache_read_input_tokens),
    seconds,
    model,
    countOf(objectOf(usage.cache_creation).ephemeral_1h_input_tokens),
  ];
}

let lastModel: { given: unknown; safe?: string } = { given: undefined };

/** The last name is remembered, since masking it for every line would slow the first index. */
function modelOf(given: unknown): string | undefined {
  if (given !== lastModel.given)
    lastModel = { given, safe: safeLine(textOf(given) ?? "", LONGEST_MODEL) || undefined };
  return lastModel.safe;
}

/** The limit that refused a request. Claude Code records no other. */
export function reachedLimitOf(record: Loose, at: string): PlanLimit[] | undefined {
  const { status, resetsAt, rateLimitType } = objectOf(record.quotaLimits);
  if (status !== "rejected" || !at) return undefined;
  const type = textOf(rateLimitType) ?? "";
  const windowMinutes = type === "five_hour" ? 300 : type.startsWith("seven_day") ? 7 * 1440 : undefined;
  return [{ windowMinutes, usedPercent: 100, resetsAt: timeOf(1000 * countOf(resetsAt)), at }];
}
