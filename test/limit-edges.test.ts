/**
 * Every limit in docs/limits.md, just under and just over. A case quotes the page in `says`. Each of its
 * sides, `under` and `over`, is one of:
 * - `[amount, outcome]`: `probe(amount, rig)` must give that outcome;
 * - `[file, title, code]`: that test has this side already, with that code in it;
 * - a sentence that says why it has no test.
 */
import { readFileSync } from "node:fs";
import { afterAll, afterEach, describe, expect, test, vi } from "vitest";
import { ON_CALLS } from "./limit-edges/calls.ts";
import { IN_A_CLUSTER } from "./limit-edges/cluster.ts";
import { ON_FILES } from "./limit-edges/files.ts";
import { ON_EACH_PERSON } from "./limit-edges/people.ts";
import { ON_REPORTS } from "./limit-edges/reports.ts";
import { ON_REQUESTS } from "./limit-edges/requests.ts";
import { Rig } from "./limit-edges/rig.ts";
import { ON_RUNNING_CODE } from "./limit-edges/running.ts";
import { ON_TIME } from "./limit-edges/time.ts";
import { needs } from "./support/programs.ts";

const CASES = [
  ...ON_TIME,
  ...ON_RUNNING_CODE,
  ...ON_CALLS,
  ...ON_FILES,
  ...ON_REQUESTS,
  ...ON_EACH_PERSON,
  ...IN_A_CLUSTER,
  ...ON_REPORTS,
];
/** The page's figures that have no edge. */
const NO_LIMITS = [
  "0 means none given",
  "| 413",
  "; 408 |",
  "| 429 |",
  "status 429",
  "niceness 10",
  "with the snapshots every 15 s",
];

const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
const page = read("../docs/limits.md");
const flowing = page.replaceAll(/\s+/g, " ");
const quotes = [...CASES.map(({ says }) => says), ...NO_LIMITS];

describe("the page", () => {
  test("says what each case quotes", () => {
    expect(quotes.filter((quote) => !flowing.includes(quote))).toEqual([]);
  });

  test("has no row without a case", () => {
    const rows = page.match(/^\|(?! ---).*$(?!\n\| ---)/gm);
    expect(rows.filter((row) => !CASES.some(({ says }) => row.startsWith(says)))).toEqual([]);
  });

  test("has only these limits with an untested side", () => {
    const lacking = CASES.filter(({ under, over }) => typeof under === "string" || typeof over === "string");
    expect(lacking.map(({ name }) => name)).toEqual([
      "minutes to send a request",
      "seconds of a frozen NATS",
    ]);
  });

  test("has no figure without a case, in a table or outside one", () => {
    const spans = quotes.flatMap((quote) =>
      [flowing.indexOf(quote), flowing.lastIndexOf(quote)].map((start) => [start, start + quote.length]),
    );
    const unquoted = [...flowing.matchAll(/\b\d/g)]
      .filter(({ index }) => !spans.some(([start, end]) => start <= index && index < end))
      .map(({ index }) => flowing.slice(Math.max(0, index - 30), index + 30));
    expect(unquoted).toEqual([]);
  });
});

const rig = new Rig();
afterEach(() => void vi.useRealTimers());
afterAll(() => rig.dispose());

for (const { name, probe, requires = [], under, over } of CASES) {
  const sides = Object.entries({ under, over }).filter(([, check]) => typeof check !== "string");
  if (sides.length === 0) continue;
  describe(name, () => {
    for (const [side, check] of sides) {
      if (typeof check[0] === "string") {
        const [file, title, code] = check;
        test(`${side}: in ${file}`, () => {
          const tests = read(file).split(/^\s*(?=test\b)/m);
          expect(tests.find((source) => source.startsWith(`test("${title}`))).toContain(code);
        });
      } else {
        const [amount, outcome] = check;
        test(`${side}: ${amount}`, async (context) => {
          needs(context, ...requires);
          expect(await probe(amount, rig)).toMatchObject(outcome);
        });
      }
    }
  });
}
