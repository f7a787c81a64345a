import { expect, test } from "vitest";
import { measureHalf } from "../../../test/support/secret-halves.ts";

test("half A, tuned on: finds all and flags nothing harmless", () => {
  expect(measureHalf("A")).toEqual({ secrets: 1000, harmless: 1000, misses: [], alarms: [] });
});

test("half B, held out: finds at least 90% and flags nothing harmless", () => {
  // Counts only: a failure that printed the cases would invite tuning on them.
  const { secrets, harmless, misses, alarms } = measureHalf("B");
  expect([secrets, harmless]).toEqual([1000, 1000]);
  expect(secrets - misses.length).toBeGreaterThanOrEqual(900);
  expect(alarms.length).toBe(0);
});
