import { REPLY_END } from "../../transcripts/digest.ts";
import { countOf, type Loose, objectOf, parseLoose, textOf, timeOf } from "../../transcripts/loose.ts";
import type { CutOff, PlanLimit, Response } from "../../transcripts/summary.ts";
import { safeLine } from "../../transcripts/words.ts";

/** Codex's input includes the cached tokens, and its output the reasoning. */
export function responseOf(id: string, usage: Loose, at: string, model: string | undefined): Response {
  const input = countOf(usage.input_tokens);
  const cacheRead = Math.min(input, countOf(usage.cached_input_tokens));
  const cacheWrite = Math.min(input - cacheRead, countOf(usage.cache_write_input_tokens));
  const [uncached, output] = [input - cacheRead - cacheWrite, countOf(usage.output_tokens)];
  return [id, uncached, output, cacheWrite, cacheRead, Math.floor(Date.parse(at) / 1000), model];
}

/** The context's size as Codex reckons it: the last request with its response. */
export function contextIn({ type, payload }: Loose): number | undefined {
  const { usage, info } = objectOf(payload);
  const last = type === "token_usage_record" ? usage : objectOf(info).last_token_usage;
  return countOf(objectOf(last).total_tokens) || undefined;
}

export function windowIn({ payload }: Loose): number | undefined {
  const { info, model_context_window: window } = objectOf(payload);
  return countOf(window ?? objectOf(info).model_context_window) || undefined;
}

export function planLimitsIn({ primary, secondary }: Loose, at: string): PlanLimit[] {
  return [primary, secondary].map(objectOf).flatMap((limit) => {
    const { used_percent, window_minutes, resets_at, resets_in_seconds } = limit;
    if (typeof used_percent !== "number" || !at) return [];
    const resetMs = resets_in_seconds
      ? Date.parse(at) + 1000 * countOf(resets_in_seconds)
      : 1000 * countOf(resets_at);
    const usedPercent = Math.min(100, Math.max(0, used_percent));
    return {
      windowMinutes: countOf(window_minutes) || undefined,
      usedPercent,
      resetsAt: timeOf(resetMs),
      at,
    };
  });
}

export function spentAmong(limits: PlanLimit[] = []): PlanLimit[] {
  return limits.filter(({ usedPercent }) => usedPercent === 100);
}

export function cutOffBy(
  { message, codex_error_info: kind }: Loose,
  limits: PlanLimit[] | undefined,
): CutOff {
  const said = textOf(message) ?? "API error";
  // Codex passes on the body of a refused request as it came.
  const words = safeLine(textOf(objectOf(parseLoose(said)?.error).message) ?? said, REPLY_END);
  const isLimit = /limit_exceeded$/.test(textOf(kind) ?? "") || /\busage limit\b/i.test(words);
  if (!isLimit) return { by: "error", message: words };
  const resets = spentAmong(limits).flatMap(({ resetsAt }) => resetsAt ?? []);
  return { by: "limit", message: words, resetsAt: resets.sort().at(-1) };
}
