import { isUtf8 } from "node:buffer";
import fc from "fast-check";
import { expect, test } from "vitest";
import { characterEnd, characterStart, shorten } from "./text.ts";

const anyText = fc.string({ unit: "binary" });

test("a cut at a character's start or end leaves valid UTF-8, and moves at most three bytes", () => {
  const property = fc.property(anyText, fc.nat(), (text, seed) => {
    const bytes = Buffer.from(text);
    const at = seed % (bytes.length + 1);
    const [end, start] = [characterEnd(bytes, at), characterStart(bytes, at)];
    expect([isUtf8(bytes.subarray(0, end)), isUtf8(bytes.subarray(start))]).toEqual([true, true]);
    expect(Math.max(at - end, start - at)).toBeLessThanOrEqual(3);
  });
  fc.assert(property, { seed: 1 });
});

test("a shortened text keeps its characters whole", () => {
  expect([shorten("ab😀cd", 4), shorten("ab😀cd", 5), shorten("abcd", 4)]).toEqual(["ab…", "ab😀…", "abcd"]);
});
