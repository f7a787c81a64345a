import { expect, test } from "vitest";
import { FrameReader } from "./frames.ts";

test("frames come out whole, wherever the input is cut", () => {
  const input = Buffer.from("ready - 0\nstdout - 4\né\n\nreply python3 2\n{}");
  for (let cut = 0; cut <= input.length; cut++) {
    const frames = [];
    const reader = new FrameReader(({ kind, workerName, payload }) =>
      frames.push([kind, workerName, `${payload}`]),
    );
    expect([reader.feed(input.subarray(0, cut)), reader.feed(input.subarray(cut))]).toEqual([true, true]);
    expect(frames).toEqual([
      ["ready", "-", ""],
      ["stdout", "-", "é\n\n"],
      ["reply", "python3", "{}"],
    ]);
  }
});

test.for(["other - 0\n", "stdout - -1\n", "stdout - 1048577\n", "x".repeat(64)])(
  "%j is no frame",
  (input) => {
    expect(new FrameReader(() => {}).feed(Buffer.from(input))).toBe(false);
  },
);
