import { runInNewContext } from "node:vm";
import fc from "fast-check";

/** A seed. `npm run fuzz` sets it for a long run. */
const LONG_RUN = process.env.SESSIONWELL_TEST_FUZZ;
const LONG_RUN_FACTOR = 20;
/** Of processor time, which load does not stretch. Linear work on these inputs takes a few hundredths of it. */
const MOST_CPU_SECONDS = 4;
const HANG_MS = 60_000;
/** How long one process may take over all the cases of a test. */
export const ALL_CASES_MS = 100_000 * (LONG_RUN ? LONG_RUN_FACTOR : 1);

/** fast-check's parameters. A failure prints its seed and the smallest input that it found. */
export function runs(count) {
  return LONG_RUN
    ? { seed: Number(LONG_RUN), numRuns: LONG_RUN_FACTOR * count }
    : { seed: 1, numRuns: count };
}

/** Fails on synchronous work that never ends, or whose time grows with the square of a large input. */
export function promptly(work) {
  const before = process.cpuUsage();
  const result = runInNewContext("work()", { work }, { timeout: HANG_MS });
  const seconds = process.cpuUsage(before).user / 1e6;
  if (seconds > MOST_CPU_SECONDS) throw new Error(`It took ${seconds} s of processor time.`);
  return result;
}

/** Any sequence of these pieces. */
export function soup(pieces, maxLength = 12) {
  const piece = fc.oneof(
    { arbitrary: fc.constantFrom(...pieces), weight: 15 },
    { arbitrary: fc.string({ unit: "binary", maxLength: 2 }), weight: 1 },
  );
  return fc.array(piece, { maxLength, size: "max" }).map((parts) => parts.join(""));
}

/** A start, a short unit many times over and an end: the shape that makes a regular expression backtrack. */
export function pumped(pieces, length) {
  return fc
    .tuple(soup(pieces, 3), soup(pieces, 4).filter(Boolean), soup(pieces, 2))
    .map(([start, unit, end]) => ({ start, unit, end, [Symbol.toPrimitive]: () => pump(start, unit, end) }));
  function pump(start, unit, end) {
    return start + unit.repeat(length / unit.length) + end;
  }
}

/** Stands for nesting too deep for `JSON.stringify`, until `jsonOf` writes it. */
export const DEEP = "<deep>";

export function jsonOf(value) {
  return JSON.stringify(value).replaceAll(`"${DEEP}"`, "[".repeat(20_000) + "]".repeat(20_000));
}

const oddValue = fc.oneof(
  fc.constantFrom(null, true, -1, 0.5, 2 ** 53, 1e308, "", "\0", "\ud800", "__proto__", "x".repeat(5001)),
  // These make `String` and `Number` throw.
  fc.constantFrom({ toString: 1, valueOf: 1 }, [{ toString: 1 }], DEEP),
  fc.constantFrom([], {}, [null], [[]], undefined),
  fc.jsonValue({ maxDepth: 1 }),
);

/** Well-formed values, with up to three parts at any depth replaced by something of another kind. */
export function bent(wellFormed) {
  const changes = fc.array(fc.tuple(fc.noBias(fc.nat()), oddValue), { maxLength: 3 });
  return fc.tuple(wellFormed, changes).map(([value, changes]) => {
    const copy = structuredClone(value);
    const places = placesIn(copy);
    for (const [at, odd] of places.length > 0 ? changes : []) {
      const [parent, key] = places[at % places.length];
      parent[key] = odd;
    }
    return copy;
  });
}

function placesIn(value) {
  if (typeof value !== "object" || value === null) return [];
  return Object.keys(value).flatMap((key) => [[value, key], ...placesIn(value[key])]);
}

/** Gives a function that cuts bytes into pieces, as a pipe may. */
export const cutters = fc.array(fc.noBias(fc.nat()), { maxLength: 4 }).map((cuts) => (bytes) => {
  const ends = [...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  return ends.map((end, at) => bytes.subarray(ends[at - 1] ?? 0, end));
});
