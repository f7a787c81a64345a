import { expect } from "vitest";

/** Gives the first truthy result. */
export async function persistently(mostAttempts, attempt) {
  for (let tried = 0; tried < mostAttempts; tried++) {
    const result = await attempt();
    if (result) return result;
  }
  throw new Error(`No success in ${mostAttempts} attempts.`);
}

/** False where a careful client repeats its call: it got no answer, a refusal that passes, or a run that goes on. */
export function isFinal(result, passingCodes) {
  if (result?.code) expect(passingCodes, result.error).toContain(result.code);
  return Boolean(result) && !result.code && result.state !== "running";
}
