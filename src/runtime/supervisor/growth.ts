export interface Growth {
  hasGrown: boolean;
  /** What the next measurement is judged against. */
  mark: number;
}

/**
 * Only growth above the limit counts, so that code can always free its way back. Above the limit, steps
 * that are smaller than the slack add up, since they do not move the mark.
 */
export function growthPast(limit: number, before: number, now: number, slack: number): Growth {
  const hasGrown = now > Math.max(limit, before + slack);
  return { hasGrown, mark: hasGrown || now <= limit ? now : Math.min(before, now) };
}
