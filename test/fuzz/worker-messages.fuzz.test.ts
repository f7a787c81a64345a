import fc from "fast-check";
import { expect, test } from "vitest";
import { LineSplitter, parseUntrusted } from "../../src/core/json.ts";
import { FrameReader } from "../../src/runtime/sandbox/frames.ts";
import { Worker } from "../../src/runtime/supervisor/worker.ts";
import { readOutput } from "../../src/runtime/supervisor/worker-outputs.ts";
import { readRunReply, readSaved, readVariables } from "../../src/runtime/supervisor/worker-replies.ts";
import { bent, cutters, jsonOf, promptly, runs, soup } from "../support/fuzz.ts";

const frames = fc.array(
  fc.tuple(fc.constantFrom("stdout", "reply", "exit"), soup(["\n", "reply x 1\n", "é", "0"], 5)),
  { maxLength: 5 },
);

test("frames come out whole however they are cut, and none comes out of what follows rubbish", () => {
  const rubbish = soup(["reply ", "x ", "-1", "9999999", "1e3", "\0", "x".repeat(64)], 4);
  const property = fc.property(frames, rubbish, cutters, (sent, rubbish, cut) => {
    const text = sent.map(([kind, body]) => `${kind} node ${Buffer.byteLength(body)}\n${body}`).join("");
    const got = [];
    const reader = new FrameReader(({ kind, payload }) => got.push([kind, `${payload}`]));
    const wereFrames = cut(Buffer.from(`${text}${rubbish}!\n${text}`)).map((piece) => reader.feed(piece));
    expect([got, wereFrames.at(-1)]).toEqual([sent, false]);
  });
  fc.assert(property, runs(100));
});

test("lines come out whole however they are cut, even from a buffer that is used again", () => {
  const property = fc.property(soup(["\n", "é", "😀", "x".repeat(40)], 20), cutters, (text, cut) => {
    const [splitter, got] = [new LineSplitter(), []];
    for (const piece of cut(Buffer.from(text))) {
      splitter.feed(piece, (line) => got.push(line));
      piece.fill(0);
    }
    const lines = text.split("\n");
    expect([got, splitter.heldBytes]).toEqual([lines.slice(0, -1), Buffer.byteLength(lines.at(-1))]);
  });
  fc.assert(property, runs(100));
});

/** A worker with one question open, and a launcher that kills at once. */
function askedWorker() {
  const sent = [];
  const worker = new Worker({ send: (verb) => sent.push(verb) }, "python3");
  const answer = worker.ask({ op: "run" });
  return async (pieces) => {
    for (const piece of pieces) worker.receive(piece);
    worker.exited(0, undefined);
    return { ...(await answer), kills: sent.filter((verb) => verb === "kill").length };
  };
}

test("only the one answer that is due is taken, and anything else kills the worker, once", async () => {
  const ANSWER = '{"id":1,"result":"é"}';
  const others = ['{"id":2}', '{"id":"1"}', '{"id":1,"step":"x"}', '{"id":1', "null", "[]", "", "\0", "1"];
  const lines = fc.array(fc.oneof(fc.constant(ANSWER), fc.constantFrom(...others)), { maxLength: 4 });
  const property = fc.asyncProperty(lines, cutters, async (lines, cut) => {
    const { reply, kills } = await askedWorker()(cut(Buffer.from(lines.map((line) => `${line}\n`).join(""))));
    const isAnswered = lines[0] === ANSWER;
    expect(reply).toEqual(isAnswered ? JSON.parse(ANSWER) : undefined);
    expect(kills).toBe(lines.length > Number(isAnswered) ? 1 : 0);
  });
  await fc.assert(property, runs(100));
});

test("whatever a reply holds, only values of the right kind and size pass its readers", () => {
  const variables = [{ name: "a", type: "ndarray", size: 6, shape: [2, 3], bytes: 48 }];
  const whole = {
    ...{ exitCode: 0, limit: "memory", unreached: "a:1", staleModules: ["a.py"] },
    ...{ variables, total: 1 },
    ...{ skipped: [{ name: "b", reason: "no" }], savedAt: "now", described: { variables, variableCount: 1 } },
  };
  const isCount = (value) => Number.isSafeInteger(value) && value >= 0;
  const isLabel = (value) => typeof value === "string" && value.length <= 200;
  const isVariable = ({ name, type, size = 0, bytes = 0, shape = [] }) =>
    [name, type].every(isLabel) && [size, bytes, ...shape].every(isCount);
  const property = fc.property(bent(fc.constant(whole)), (forged) => {
    const reply = JSON.parse(jsonOf(forged));
    const { exitCode, staleModules = [], limit = "", unreached = "" } = readRunReply(reply);
    expect(isCount(exitCode) && exitCode < 256).toBe(true);
    expect(`${limit}${unreached}`.length).toBeLessThan(1000);
    const saved = readSaved(reply);
    const skipped = saved.skipped_variables.flatMap(Object.values);
    expect([...staleModules, ...saved.variables, ...skipped, saved.savedAt]).toSatisfy((all) =>
      all.every(isLabel),
    );
    expect([...(readVariables(reply)?.variables ?? []), ...saved.described.variables]).toSatisfy((all) =>
      all.every(isVariable),
    );
  });
  fc.assert(property, runs(300));
});

test("whatever an output holds, only text, sound pictures and modest JSON pass its reader", () => {
  const picture = { mimeType: "image/png", data: "iVBORw0KGgoA" };
  const data = { "text/plain": "1", "image/png": picture.data, "application/json": "[1]" };
  const lines = fc.constantFrom(
    { output: "display", data, metadata: '{"a":1}', text: "1", picture, displayId: "a", isUpdate: true },
    { output: "error", name: "E", message: "m", traceback: "E: m" },
  );
  const property = fc.property(bent(lines), (forged) => {
    const read = readOutput(JSON.parse(jsonOf(forged)) ?? {});
    if (!read) return;
    const { output, forModel, display } = read;
    const { "application/json": _json, ...forms } = output.data ?? output;
    for (const text of [...Object.values(forms), forModel.text, display?.id ?? ""])
      expect(text).toBeTypeOf("string");
    if (forModel.picture)
      expect(Buffer.from(forModel.picture.data, "base64").toString("latin1", 1, 4)).toBe("PNG");
    expect(output.metadata ?? {}).toBeTypeOf("object");
  });
  fc.assert(property, runs(300));
});

test("a forged list of variables is no longer than a real one can be", () => {
  expect(readVariables({ total: 1, variables: Array(100_000).fill({}) }).variables).toHaveLength(5000);
});

test("untrusted JSON reads as any other, however much its strings look like structure", () => {
  const value = fc.tuple(fc.jsonValue({ maxDepth: 3 }), soup(['"', "\\", "[".repeat(70), "]", ","]));
  const property = fc.property(value.map(jsonOf), (text) => {
    expect(parseUntrusted(text)).toEqual(JSON.parse(text));
  });
  fc.assert(property, runs(100));
});

test.for([
  ["64 levels", () => "[".repeat(64) + "]".repeat(64), true],
  ["65 levels", () => "[".repeat(65) + "]".repeat(65), false],
  ["65 levels after a backslash", () => `["\\\\",${"[".repeat(64)}${"]".repeat(65)}`, false],
  ["2,000,000 values", () => `[${"0,".repeat(1_999_999)}0]`, true],
  ["2,000,001 values", () => `[${"0,".repeat(2_000_000)}0]`, false],
  ["a string that never ends", () => `["${'\\"'.repeat(500_000)}`, false],
])("untrusted JSON with %s", ([, text, isRead]) => {
  expect(promptly(() => parseUntrusted(text())) !== undefined).toBe(isRead);
});
