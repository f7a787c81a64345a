export const ADVISORY_TYPE = "SESSION_HANDOFF_RECOMMENDED";

export const ADVISORY_TOPIC = "advisory-";

const FULL_PERCENTS = [75, 85, 95];

/** Names the advisory that is due at this fullness of the context, if any. The hook gives each advisory once. */
export function advisoryAt(percent: number | null): string | undefined {
  const step = FULL_PERCENTS.findLast((full) => (percent ?? 0) >= full);
  return step === undefined ? undefined : `${ADVISORY_TOPIC}${step}`;
}
