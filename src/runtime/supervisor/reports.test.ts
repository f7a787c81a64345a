import { expect, test } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { OutputStore } from "../output/output-store.ts";
import { reportOnActive } from "./reports.ts";

test("a reader keeps its place while a run whose code has ended is still being cleared away", () => {
  const output = new OutputStore(scratchFolder(), 1000);
  const run = { record: { output: { start: 0, end: 0 } } };
  const readFrom = (offset) => reportOnActive(run, false, output, { offset, mostBytes: 100 });
  output.receive("stdout", Buffer.from("one\n"));
  const { next_offset } = readFrom(0);
  output.receive("stdout", Buffer.from("two\n"));
  Object.assign(run.record, output.take());
  const last = readFrom(next_offset);
  expect(last.stdout).toBe("two\n");
  expect(readFrom(last.next_offset)).toMatchObject({ stdout: "", next_offset: last.next_offset });
});

test("a reader gets a value that came before its run ended", () => {
  const output = new OutputStore(scratchFolder(), 1000);
  const run = { record: { output: { start: 0, end: 0 } } };
  output.addRich({ kind: "result", data: { "text/plain": "42" } }, { text: "42" });
  expect(reportOnActive(run, false, output, { offset: 0, mostBytes: 100 }).result).toBe("42");
});
