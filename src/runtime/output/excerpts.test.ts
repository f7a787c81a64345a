import fc from "fast-check";
import { expect, test } from "vitest";
import { overview, window } from "./excerpts.ts";
import { marked, STREAMS } from "./stream-marks.ts";

const text = fc
  .tuple(fc.string({ unit: fc.constantFrom(..."ab\né€😀") }), fc.constantFrom(1, 1, 30, 3000))
  .map(([unit, times]) => unit.repeat(times));
const writes = fc.array(fc.tuple(fc.constantFrom(...STREAMS), text), { maxLength: 6 });

/** A run that follows another run's output. */
function recorded(written) {
  const earlier = marked("stderr", "earlier");
  const bytes = Buffer.concat([earlier, ...written.map(([stream, part]) => marked(stream, part))]);
  const whole = { stdout: "", stderr: "", result: "" };
  for (const [stream, part] of written) whole[stream] += part;
  const log = { read: ({ start, end }) => bytes.subarray(start, end) };
  return { log, run: { start: earlier.length, end: bytes.length }, whole };
}

test("paging by offset gives the whole output, and cuts no character", () => {
  const property = fc.property(writes, fc.integer({ min: 1000, max: 50_000 }), (written, most) => {
    const { log, run, whole } = recorded(written);
    const read = { stdout: "", stderr: "", result: "" };
    for (let page = { truncated: true, nextOffset: 0 }; page.truncated; ) {
      page = window(log, run, page.nextOffset, most);
      for (const stream of STREAMS) read[stream] += page.text[stream];
    }
    expect(read).toEqual(whole);
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

test("an overview keeps each stream's start and end, and counts what it leaves out", () => {
  const property = fc.property(writes, fc.integer({ min: 102, max: 9000 }), (written, most) => {
    const { log, run, whole } = recorded(written);
    const excerpt = overview(log, run, most);
    expect(excerpt.truncated).toBe(Buffer.byteLength(Object.values(whole).join("")) > most);
    for (const stream of STREAMS) {
      const [start, leftOut, end] = excerpt.text[stream].split(/\[(\d+) bytes left out.*\]\n/);
      if (leftOut === undefined) {
        expect(start).toBe(whole[stream]);
        continue;
      }
      const bytes = Buffer.from(whole[stream]);
      const first = bytes.subarray(0, bytes.length - Number(leftOut) - Buffer.byteLength(end)).toString();
      expect(start).toBe(first.endsWith("\n") ? first : `${first}\n`);
      expect([whole[stream].startsWith(first), whole[stream].endsWith(end)]).toEqual([true, true]);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

test("output that is no longer kept gives no excerpt", () => {
  const [log, run] = [{ read: () => undefined }, { start: 0, end: 5 }];
  expect([window(log, run, 0, 100), overview(log, run, 100)]).toEqual([undefined, undefined]);
});
