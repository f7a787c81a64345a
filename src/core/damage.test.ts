import { expect, test } from "vitest";
import { parseChecked, withChecksum } from "./damage.ts";

const VALUE = { format: 1, name: "é", list: [1, { deep: null }] };

test.for([undefined, 2])("no flipped bit and no cut goes unnoticed, with indent %s", (indent) => {
  const whole = Buffer.from(withChecksum(VALUE, indent));
  expect(parseChecked(whole.toString())).toEqual(VALUE);
  for (let at = 0; at < whole.length; at++) {
    expect(parseChecked(whole.toString("utf8", 0, at))).toBeUndefined();
    for (let bit = 0; bit < 8; bit++) {
      const flipped = Buffer.from(whole);
      flipped[at] ^= 1 << bit;
      expect(parseChecked(flipped.toString())).toBeUndefined();
    }
  }
});

test("what release 0.1.0 wrote, or read and wrote back, opens", () => {
  const rewritten = { ...JSON.parse(withChecksum(VALUE)), name: "other" };
  expect(parseChecked(JSON.stringify(VALUE))).toEqual(VALUE);
  expect(parseChecked(JSON.stringify(rewritten, null, 2))).toEqual({ ...VALUE, name: "other" });
});
