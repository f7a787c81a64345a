/**
 * Every limit in docs/limits.md, just under and just over. A case quotes the page in `says`. Each of its
 * sides, `under` and `over`, is one of:
 * - `[amount, outcome]`: `probe(amount, rig)` must give that outcome;
 * - `[file, title, code]`: that test has this side already, with that code in it.
 */
import { readFileSync } from "node:fs";
import { afterAll, afterEach, describe, expect, test, vi } from "vitest";
import { ON_CALLS } from "./limit-edges/calls.ts";
import { IN_A_CLUSTER } from "./limit-edges/cluster.ts";
import { ON_FILES } from "./limit-edges/files.ts";
import { ON_HANDOFFS } from "./limit-edges/handoffs.ts";
import { ON_NAMES } from "./limit-edges/names.ts";
import { ON_EACH_PERSON } from "./limit-edges/people.ts";
import { ON_REPORTS } from "./limit-edges/reports.ts";
import { ON_REQUESTS } from "./limit-edges/requests.ts";
import { Rig } from "./limit-edges/rig.ts";
import { ON_RUNNING_CODE } from "./limit-edges/running.ts";
import { ON_SNAPSHOTS } from "./limit-edges/snapshots.ts";
import { ON_TIME } from "./limit-edges/time.ts";
import { ON_TRANSCRIPTS } from "./limit-edges/transcripts.ts";
import { ON_WORKERS } from "./limit-edges/workers.ts";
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
  ...ON_NAMES,
  ...ON_WORKERS,
  ...ON_SNAPSHOTS,
  ...ON_HANDOFFS,
  ...ON_TRANSCRIPTS,
];
/** The page's figures that have no edge. */
const NO_LIMITS = [
  "0 means none given",
  "| 400 |",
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
  describe(name, () => {
    for (const [side, check] of Object.entries({ under, over })) {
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
