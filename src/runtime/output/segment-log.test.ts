import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { SegmentLog } from "./segment-log.ts";

const root = mkdtempSync(join(tmpdir(), "sw-log-"));
const newFolder = () => mkdtempSync(join(root, "log-"));
afterAll(() => rmSync(root, { recursive: true }));

test("old segments are deleted, and a range that touches one is gone", () => {
  const folder = newFolder();
  const log = new SegmentLog(folder, 8, 4);
  expect(log.append(Buffer.from("aaaabbbbccccdddde"))).toEqual({ start: 0, end: 17 });
  expect(readdirSync(folder).sort()).toEqual(["2", "3", "4"]);
  expect(log.read({ start: 7, end: 17 })).toBeUndefined();
  expect(log.read({ start: 8, end: 17 }).toString()).toBe("ccccdddde");
});

test("the newest bytes are kept, in bounded space, across rotation and reopening", () => {
  const writes = fc.array(fc.tuple(fc.uint8Array({ maxLength: 40, size: "max" }), fc.boolean()));
  const property = fc.property(writes, (appended) => {
    const folder = newFolder();
    let log = new SegmentLog(folder, 32, 16);
    for (const [bytes, reopens] of appended) {
      if (reopens) log = new SegmentLog(folder, 32, 16);
      log.append(Buffer.from(bytes));
    }
    const all = Buffer.concat(appended.map(([bytes]) => bytes));
    expect(log.size).toBe(all.length);
    expect(log.read({ start: Math.max(0, all.length - 32), end: all.length })).toEqual(all.subarray(-32));
    expect(readdirSync(folder).length).toBeLessThanOrEqual(3);
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
