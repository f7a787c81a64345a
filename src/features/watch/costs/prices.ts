/** List prices, from the data that @pydantic/genai-prices carries. Nothing here fetches. */
import type * as Library from "@pydantic/genai-prices";
import type { TokenKind } from "../../../infra/db/schema.ts";
import { PRESUMED } from "./cost.ts";

/** The package's version as one number. Costs that older prices gave are worked out again. */
export const PRICES_EDITION = 1_013;

const NANO_USD_PER_MILLIONTH = 1000;
/** A reader writes a tier that is not the standard one after the model, as in "gpt-5.5 (priority)". */
const WITH_TIER = /^(.+) \((\w+)\)$/;
const MOST_REMEMBERED = 20_000;

/** The tokens of one request, or of several that have the same rates. */
export interface Use extends Record<TokenKind, number> {
  model: string | null;
  atMs: number;
  /** The part of `cache_write` that is cached for an hour. */
  hour_cache_write: number;
  /** The size of a request's prompt, by which long contexts cost more. */
  prompt: number;
}

export class Prices {
  /** The prompt sizes above which some model's rates change, the greatest first. */
  readonly thresholds: number[];
  private readonly remembered = new Map<string, Library.ModelPrice | undefined>();
  private readonly changesWithTime = new Set<string>();

  constructor(
    private readonly library: typeof Library,
    providers: Library.Provider[],
  ) {
    const starts = providers
      .flatMap(({ models }) => models)
      .flatMap(({ prices, price_variants = [] }) => [
        ...(Array.isArray(prices) ? prices : [{ prices }]),
        ...price_variants,
      ])
      .flatMap(({ prices }) => Object.values(prices))
      .flatMap((rate) => (typeof rate === "object" ? rate.tiers.map(({ start }) => start) : []));
    this.thresholds = [...new Set(starts)].sort((a, b) => b - a);
  }

  /** The cost in billionths of a dollar, which add up exactly. Undefined if the model has no price. */
  costOf(use: Use): number | undefined {
    const rates = use.model === null ? undefined : this.ratesOf(use.model.replace(PRESUMED, ""), use.atMs);
    if (rates?.input_mtok === undefined || rates.output_mtok === undefined) return undefined;
    const { input_mtok, output_mtok, cache_read_mtok = input_mtok, cache_write_mtok = input_mtok } = rates;
    const hour = Math.min(use.hour_cache_write, use.cache_write);
    const at = (rate: number | Library.TieredPrices) =>
      typeof rate === "number"
        ? rate
        : (rate.tiers.findLast(({ start }) => use.prompt > start)?.price ?? rate.base);
    const millionths =
      use.input * at(input_mtok) +
      use.output * at(output_mtok) +
      use.cache_read * at(cache_read_mtok) +
      (use.cache_write - hour) * at(rates.cache_write_5m_mtok ?? cache_write_mtok) +
      hour * at(rates.cache_write_1h_mtok ?? cache_write_mtok);
    return Math.round(millionths * NANO_USD_PER_MILLIONTH);
  }

  /** The package takes a tenth of a millisecond for each request, so it is asked only for the rates. */
  private ratesOf(model: string, atMs: number): Library.ModelPrice | undefined {
    const key = () => `${this.changesWithTime.has(model) ? atMs : ""} ${model}`;
    if (this.remembered.has(key())) return this.remembered.get(key());
    if (this.remembered.size >= MOST_REMEMBERED) {
      this.remembered.clear();
      this.changesWithTime.clear();
    }
    const [, name = model, tier] = WITH_TIER.exec(model) ?? [];
    const options = { timestamp: new Date(atMs), providerId: sellerOf(name) };
    const standard = this.library.calcPrice({}, name, options);
    if (tier || Array.isArray(standard?.model.prices)) this.changesWithTime.add(model);
    let rates = standard?.model_price;
    if (tier) {
      const priceContext = { service_tier: tier, speed: tier };
      const special = this.library.calcPrice({}, name, { ...options, priceContext })?.model_price;
      // The package answers with the standard rates where it does not know the tier's.
      rates = JSON.stringify(special) === JSON.stringify(rates) ? undefined : special;
    }
    this.remembered.set(key(), rates);
    return rates;
  }
}

/** The package finds a maker by the model's name, but not the sellers that have names of their own. */
function sellerOf(model: string): string | undefined {
  if (/\banthropic\.claude-/.test(model)) return "aws";
  return model.includes("/") ? "openrouter" : undefined;
}

let loaded: Promise<Prices> | undefined;

/** The package is large, so only a process that has something to price loads it. */
export function loadPrices(): Promise<Prices> {
  loaded ??= import("@pydantic/genai-prices").then(
    // With no updater set, `waitForUpdate` gives the data that the package came with.
    async (library) => new Prices(library, (await library.waitForUpdate()) ?? []),
  );
  return loaded;
}
