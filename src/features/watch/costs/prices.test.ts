import { readFileSync } from "node:fs";
import { calcPrice } from "@pydantic/genai-prices";
import fc from "fast-check";
import { expect, test } from "vitest";
import { costText } from "./cost.ts";
import { loadPrices, PRICES_EDITION } from "./prices.ts";

const prices = await loadPrices();
const MILLION = { input: 1e6, output: 0, cache_write: 0, cache_read: 0, hour_cache_write: 0, prompt: 0 };

test("the edition is the package's version, so that new prices are applied", () => {
  const version = JSON.parse(readFileSync("package.json", "utf8")).devDependencies["@pydantic/genai-prices"];
  expect(version.split(".").reduce((sum, part) => 1000 * sum + Number(part), 0)).toBe(PRICES_EDITION);
});

test("remembered rates give the package's own price, at any size and date", () => {
  const models =
    "claude-opus-4-6 claude-sonnet-4-5 claude-haiku-5-5 gpt-5.5 gpt-5.6-sol gemini-2.5-pro deepseek-chat";
  const count = fc.oneof(fc.nat(150_000), fc.constantFrom(0, 1, 200_000, 272_000));
  const time = fc.integer({ min: Date.UTC(2026, 0), max: Date.UTC(2027, 0) });
  const request = fc.tuple(fc.constantFrom(...models.split(" ")), time, count, count, count, count, count);
  fc.assert(
    fc.property(request, ([model, atMs, input, output, cache_read, short, hour]) => {
      const [cache_write, prompt] = [short + hour, input + cache_read + short + hour];
      const cached = {
        cache_read_tokens: cache_read,
        cache_write_tokens: cache_write,
        cache_write_1h_tokens: hour,
      };
      const usage = { input_tokens: prompt, output_tokens: output, ...cached };
      const use = { model, atMs, input, output, cache_read, cache_write, hour_cache_write: hour, prompt };
      expect(prices.costOf(use) / 1e9).toBeCloseTo(
        calcPrice(usage, model, { timestamp: new Date(atMs) }).total_price,
        8,
      );
    }),
    { seed: 1, numRuns: 400 },
  );
});

test.each([
  ["us.anthropic.claude-sonnet-4-5-20250929-v1:0", 3.3e9],
  ["claude-sonnet-4-5@20250929", 3e9],
  ["anthropic/claude-sonnet-4.5", 3e9],
  ["gpt-5.2 (priority)", 3.5e9],
  ["claude-opus-4-6 (fast)", undefined],
  ["gpt-oss:20b", undefined],
  ["gemma-4-31b-it", undefined],
  [null, undefined],
])("a million tokens of %s cost %s", (model, cost) => {
  expect(prices.costOf({ ...MILLION, model, atMs: Date.UTC(2026, 11) })).toBe(cost);
});

test("a small cost does not look free, and a partial one does not look whole", () => {
  const costs = [
    { cost_usd: 0 },
    { cost_usd: 0.004 },
    { cost_usd: 1234.5, unpriced_models: ["x"] },
    { cost_usd: null },
  ];
  expect(costs.map(costText)).toEqual(["$0.00", "<$0.01", "$1,234.50+", "no price"]);
});
