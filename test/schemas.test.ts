import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { breaksBetween, breaksIn } from "./support/breaks.ts";
import { todaysInterface } from "./support/interface.ts";

const PINNED = new URL("fixtures/interface.json", import.meta.url);

const readPinned = () => JSON.parse(readFileSync(PINNED, "utf8"));

test("no tool, command, setting or route breaks what a release has offered", () => {
  const today = todaysInterface();
  expect(breaksBetween(readPinned(), today)).toEqual([]);
  if (process.env.SESSIONWELL_TEST_FREEZE) writeFileSync(PINNED, JSON.stringify(today));
});

const [text, number, nothing] = [{ type: "string" }, { type: "number" }, { type: "null" }];
const object = (properties, ...required) => ({ type: "object", properties, required });
const list = (items) => ({ type: "array", items });

test.for([
  ["a new field", object({ a: text }), object({ a: text, b: text }), []],
  ["a new value", { enum: ["a"] }, { enum: ["a", "b"] }, []],
  ["a lost value", { enum: ["a", "b"] }, { enum: ["a"] }, ["input", "output"]],
  ["a lost field", object({ a: text }), object({}), ["input", "output"]],
  ["a lost field in a list", list(object({ a: text })), list(object({ b: text })), ["input", "output"]],
  ["another type", object({ a: text }), object({ a: number }), ["input", "output"]],
  ["another default", { default: 1 }, { default: 2 }, ["input", "output"]],
  ["an unknown keyword", text, { ...text, pattern: "a" }, ["input", "output"]],
  ["a field that becomes required", object({ a: text }), object({ a: text }, "a"), ["input"]],
  ["a field that becomes optional", object({ a: text }, "a"), object({ a: text }), ["output"]],
  ["a lower maximum", { maximum: 2 }, { maximum: 1 }, ["input"]],
  ["a higher maximum", { maximum: 1 }, { maximum: 2 }, ["output"]],
  ["a first minimum", number, { ...number, minimum: 0 }, ["input"]],
  ["text that becomes a choice", text, { ...text, enum: ["a"] }, ["input"]],
  ["a new null", text, { anyOf: [text, nothing] }, ["output"]],
  ["a lost null", { anyOf: [text, nothing] }, text, ["input"]],
])("the comparison judges %s", ([, was, now, broken]) => {
  expect(["input", "output"].filter((side) => breaksIn(was, now, side, "x").length > 0)).toEqual(broken);
});

test("the comparison names each break in the real interface", () => {
  const changed = readPinned();
  delete changed.tools.session_start.input.properties.name;
  delete changed.tools.session_list.output.properties.sessions.items.properties.state;
  delete changed.tools.run_cancel;
  changed.tools.session_files.annotations.readOnlyHint = false;
  changed.commands["sessionwell ls"] = { flags: [], needs: 1, takes: 1 };
  expect(breaksBetween(readPinned(), changed)).toEqual([
    "session_start input.name is gone",
    "session_list output.sessions[].state is gone",
    "run_cancel is gone",
    "session_files: readOnlyHint has changed",
    "sessionwell ls --json is gone",
    "sessionwell ls has other arguments",
  ]);
});

test("a lost route, name or field of a report is a break, and a new one is none", () => {
  const changed = readPinned();
  const { names, reports } = changed;
  const runningIn = ({ input }) => input.properties.live.properties.running.items.prefixItems[1].properties;
  names["route of serve"].push("GET /new");
  names.new = ["kind"];
  runningIn(reports["/report/batch"]).new = text;
  expect(breaksBetween(readPinned(), changed)).toEqual([]);
  delete runningIn(reports["/report/batch"]).cwd;
  names["route of serve"] = names["route of serve"].filter((route) => route !== "GET /healthz");
  names.setting = names.setting.filter((choice) => choice !== "sandbox=require");
  expect(breaksBetween(readPinned(), changed)).toEqual([
    "/report/batch input.live.running[][1].cwd is gone",
    "route of serve GET /healthz is gone",
    "setting sandbox=require is gone",
  ]);
});
