import { expect, test } from "vitest";
import type { RunEffects } from "../../../workers/protocol.ts";
import { type LineageRun, runsThatMade } from "./pick.ts";

function run(code: string, effects: RunEffects | undefined, more: Partial<LineageRun> = {}): LineageRun {
  return { language: "python3", verdict: "OK", code, effects, ...more };
}

const codeOf = (variable: string, runs: LineageRun[]) => runsThatMade(variable, runs).map(({ code }) => code);

test("an undone or a lost run made nothing, unless a file that the lost one wrote was read", () => {
  const runs = [
    run("first", { binds: ["a"] }),
    run("undone", { binds: ["a"], writes: ["f"] }, { fate: "undone" }),
    run("lost text", { binds: ["text"] }, { fate: "lost" }),
    run("lost file", { reads: ["text"], writes: ["f"] }, { fate: "lost" }),
    run("lost value", { binds: ["a"] }, { fate: "lost" }),
    run("last", { reads: ["a"], binds: ["x"], opens: ["f"] }),
  ];
  expect(codeOf("x", runs)).toEqual(["first", "lost text", "lost file", "last"]);
  expect(() => codeOf("a", runs.slice(1, 2))).toThrow("were undone or lost");
});

test("a variable that only lost runs made gives those runs, to be run again", () => {
  const runs = [
    run("first", { binds: ["a"] }),
    run("unrelated", { binds: ["b"] }, { fate: "lost" }),
    run("lost", { reads: ["a"], binds: ["x"] }, { fate: "lost" }),
  ];
  expect(runsThatMade("x", runs)).toEqual([runs[0], runs[2]]);
});

test("a name that no run made is refused with the nearest names", () => {
  const runs = [run("", { binds: ["a", "b", "c", "d", "e", "orders"], changes: ["@random"] })];
  const refusal = { code: "not_found", remedy: expect.stringContaining("names are orders, ") };
  expect(() => codeOf("Order", runs)).toThrow(expect.objectContaining(refusal));
  expect(() => codeOf("@random", runs)).toThrow("No run");
});

test("a name in two languages gives the runs of both", () => {
  const runs = [
    run("x = 1", { binds: ["x"] }),
    run("y = 1", { binds: ["y"] }),
    run("let x = 2", { changes: ["x"] }, { language: "node" }),
    run("cat > a.py <<'END'\nfor x in y: x=1\nEND", {}, { language: "bash" }),
  ];
  expect(codeOf("x", runs)).toEqual(["x = 1", "let x = 2"]);
});

test("every run of an earlier release is kept, back to a restart", () => {
  const runs = [
    run("a = 1", undefined, { cut: true }),
    run("b = 2", undefined, { cut: true }),
    run("x = a", { reads: ["a"], binds: ["x"] }),
    run("y = 1", { binds: ["y"] }, { restart: true }),
  ];
  expect(codeOf("x", runs)).toEqual(["a = 1", "b = 2", "x = a"]);
  expect(codeOf("a", runs)).toEqual(["a = 1", "b = 2"]);
  expect(codeOf("y", runs)).toEqual(["y = 1"]);
});

test("earlier installs are kept, and a program for the files that it wrote", () => {
  const runs = [
    run("polars", undefined, { language: "install" }),
    run("missing", undefined, { language: "install", verdict: "RTE" }),
    run("writes data", { writes: ["data/part-1"] }, { language: "c" }),
    run("writes another", { writes: ["database"] }, { language: "c" }),
    run("reads", { binds: ["x"], opens: ["data"] }),
    run("later", undefined, { language: "install" }),
  ];
  expect(codeOf("x", runs)).toEqual(["polars", "writes data", "reads"]);
});

test("effects from a stranger's history may be anything", () => {
  const odd = [null, 7, { reads: "x", binds: [1, {}] }].map((effects) => ({ ...run("", {}), effects }));
  expect(codeOf("x", [...odd, run("x = 1", { binds: ["x"] })])).toEqual(["x = 1"]);
});
