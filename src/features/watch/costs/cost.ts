/** A cost, with the models that it leaves out. The page uses this file too. */

/** The model of a response that was indexed or reported without one. */
export const UNKNOWN_MODEL = "unknown model";
/** Follows the name of a chat's last model, where that stands in for a response's own. */
export const PRESUMED = " (presumed)";
const NANO_USD = 1e9;
const MOST_NAMED = 10; // @limit unpricedModels

export interface Cost {
  /** Null when there are tokens, and none of them has a price. */
  cost_usd: number | null;
  unpriced_models?: string[] | undefined;
}

export function costFrom(nanoUsd: number, unpriced: Iterable<string>): Cost {
  const models = [...new Set(unpriced)].sort().slice(0, MOST_NAMED);
  if (models.length === 0) return { cost_usd: nanoUsd / NANO_USD };
  return { cost_usd: nanoUsd > 0 ? nanoUsd / NANO_USD : null, unpriced_models: models };
}

export function totalCost(costs: Cost[]): Cost {
  return costFrom(
    costs.reduce((sum, { cost_usd }) => sum + Math.round((cost_usd ?? 0) * NANO_USD), 0),
    costs.flatMap(({ unpriced_models = [] }) => unpriced_models),
  );
}

/** A plus marks a cost that leaves some tokens out. */
export function costText({ cost_usd, unpriced_models }: Cost): string {
  if (cost_usd === null) return "no price";
  const amount = cost_usd.toFixed(2).replace(/\B(?=(\d{3})+\.)/g, ",");
  return `${cost_usd > 0 && amount === "0.00" ? "<$0.01" : `$${amount}`}${unpriced_models ? "+" : ""}`;
}

/** The cost as a phrase that names what it leaves out. */
export function costPhrase({ cost_usd, unpriced_models }: Cost): string {
  const priced = `${costText({ cost_usd })} at list prices`;
  if (!unpriced_models) return priced;
  const names = unpriced_models.join(", ");
  return cost_usd === null
    ? `not known, with no price for ${names}`
    : `${priced}, and more with no price for ${names}`;
}
