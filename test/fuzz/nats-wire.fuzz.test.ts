import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { CLUSTER_FORMAT } from "../../src/cluster/format.ts";
import { NotOwner } from "../../src/cluster/wire/outcome.ts";
import { CallLost, remoteHost } from "../../src/cluster/wire/remote-host.ts";
import { serveHost } from "../../src/cluster/wire/serve-host.ts";
import { framed, pack, unframed, unpack } from "../../src/cluster/wire/values.ts";
import { Refusal } from "../../src/core/errors.ts";
import { bent, jsonOf, runs, soup } from "../support/fuzz.ts";

const HEAD_BYTES = 512;
/** Far more than any call here needs. */
const MOST_REQUESTS = 5000;

const keys = fc.constantFrom(
  "a",
  "0",
  "",
  "length",
  "__proto__",
  "constructor",
  "toJSON",
  "refusal",
  "value",
);
const leaves = fc.oneof(
  fc.constantFrom(null, true, Number.NaN, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY, 2 ** 53, -0.5),
  soup(["\n", "\0", "\ud800", '"', "null", '[[0],"bytes",1]'], 3),
  fc.uint8Array({ maxLength: 20 }).map((bytes) => Buffer.from(bytes)),
);
const { value: values } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    leaves,
    fc.array(fc.oneof(tie("value"), fc.constant(undefined)), { maxLength: 3 }),
    fc.array(fc.tuple(keys, tie("value")), { maxLength: 3 }).map(Object.fromEntries),
  ),
}));

const frameOf = (head, rest = "") => Buffer.concat([Buffer.from(`${jsonOf(head)}\n`), Buffer.from(rest)]);
const rubbish = soup(["{", "[", "]", "null", "1", "\n", '"', "\xff"], 4).map((text) =>
  Buffer.from(text, "latin1"),
);
/** As `pack` writes it, but for up to three parts. */
const bentPacks = (wellFormed) =>
  wellFormed.chain((value) => {
    const [head, rest] = unframed(pack(value));
    return bent(fc.constant(head)).map((changed) => frameOf(changed, rest));
  });

/** Both ends of a NATS in memory. `tamper` turns each request into those that arrive. */
function fakeWire({ pieceBytes = 1000, tamper = (data) => [data] } = {}) {
  const wire = { sent: 0, subject: String, check: async () => {}, publish() {} };
  const connection = {
    info: { max_payload: HEAD_BYTES + pieceBytes },
    publish: (reply, data) => reply({ data }),
    request: (_, data) =>
      new Promise((reply) => {
        for (const arriving of tamper(data)) wire.hear({ reply, data: arriving });
      }),
  };
  return Object.assign(wire, {
    connection,
    async connected() {
      if (++wire.sent > MOST_REQUESTS) throw new Error("The call never ends.");
      return connection;
    },
    listen(_, listener) {
      wire.hear = listener;
      return () => {};
    },
  });
}

async function echoOver(wire) {
  const heard = [];
  const serving = await serveHost(wire, "device", { run: async (...args) => heard.push(args) && args });
  onTestFinished(serving.stop);
  return { heard, serving, remote: remoteHost(wire, "device", async () => {}) };
}

test("a call's values cross as themselves and its work is done once, however they are cut and repeated", async () => {
  const property = fc.asyncProperty(
    values,
    fc.integer({ min: 3, max: 200 }),
    fc.nat(2),
    async (value, pieceBytes, repeats) => {
      const { remote, heard } = await echoOver(
        fakeWire({ pieceBytes, tamper: (data) => Array(1 + repeats).fill(data) }),
      );
      const answer = await remote.run(value);
      expect([answer, heard].map((all) => pack(all))).toEqual([pack([value]), pack([[value]])]);
      expect(JSON.stringify(answer)).toBe(JSON.stringify([value]));
      expect(unpack(pack(value))).toEqual(value);
    },
  );
  await fc.assert(property, runs(150));
});

test("a damaged value is refused, or read without touching anything else", () => {
  const property = fc.property(fc.oneof(bentPacks(values), rubbish), (bytes) => {
    try {
      unpack(bytes);
    } catch (error) {
      expect(error).toBeInstanceOf(Refusal);
    }
    expect([Object.keys(Object.prototype), Object.keys(Array.prototype)]).toEqual([[], []]);
  });
  fc.assert(property, runs(300));
});

const usual = { format: CLUSTER_FORMAT, id: "odd", cancelled: false };
const requests = fc.oneof(
  rubbish,
  fc
    .tuple(bentPacks(fc.array(values, { maxLength: 2 })), fc.constantFrom(0, 0, 1, -1))
    .chain(([args, surplus]) => {
      const steps = fc.constantFrom(
        ...["run", "run.call", "constructor"].map((method) => ({
          step: "send",
          method,
          offset: 0,
          bytes: args.length + surplus,
        })),
        { step: "send", method: "run", offset: 0, bytes: 0 },
        { step: "ask", offset: 0 },
        { step: "release" },
      );
      return bent(steps.map((step) => ({ ...usual, ...step }))).map((head) => frameOf(head, args));
    }),
);

/** A device that takes a call for unfinished keeps it for ever, and waits 2 s for it when it stops. */
async function isIdle(serving) {
  await setImmediate();
  return Promise.race([serving.stop().then(() => true), setImmediate(false)]);
}

test("a device answers a call after any messages, and holds no work that will never end", async () => {
  const property = fc.asyncProperty(fc.array(requests, { maxLength: 4 }), async (messages) => {
    const wire = fakeWire();
    const { remote, serving } = await echoOver(wire);
    for (const data of messages) wire.hear({ reply() {}, data });
    expect(await remote.run("well")).toEqual(["well"]);
    expect(await isIdle(serving)).toBe(true);
  });
  await fc.assert(property, runs(150));
});

const outcomes = fc.constantFrom(
  { value: [1] },
  { notOwner: "moved" },
  { refusal: { code: "conflict", message: "No.", remedy: "Wait.", details: { seconds: 1 } } },
);
const lastReplies = bentPacks(outcomes).chain((outcome) =>
  bent(
    fc.constantFrom(
      { state: "done", bytes: outcome.length },
      { state: "unknown" },
      { state: "other-format", format: 99 },
    ),
  ).map((head) => frameOf(head, outcome)),
);

/** What the caller gets from a device that gives these replies, and then the last one again and again. */
function outcomeAfter(...replies) {
  const wire = fakeWire();
  wire.connection.request = async () => ({ data: replies.length > 1 ? replies.shift() : replies[0] });
  return remoteHost(wire, "device", () => Promise.reject(new Error("It took a reply for silence.")))
    .run()
    .then(
      () => "a value",
      (error) =>
        [Refusal, NotOwner, CallLost].some((kind) => error instanceof kind) ? `${error.message}` : error,
    );
}

test("a call ends in a value or a clear error, whatever the device replies", async () => {
  const firstReplies = bent(
    fc.constantFrom({ state: "receiving", offset: 0 }, { state: "working", progress: "half" }),
  );
  const property = fc.asyncProperty(
    firstReplies,
    fc.oneof(lastReplies, lastReplies, rubbish),
    async (first, last) => {
      expect(await outcomeAfter(frameOf(first), last)).toEqual(expect.any(String));
    },
  );
  await fc.assert(property, runs(200));
});

test.for([
  ["a state that no device has", framed({ state: "resting" })],
  ["an outcome that never grows", framed({ state: "done", bytes: 9 })],
  ["an outcome that is none", framed({ state: "done", bytes: pack(null).length }, pack(null))],
  ["a reply that is no JSON", Buffer.from("{\n")],
])("a call ends at once on %s", async ([, reply]) => {
  expect(await outcomeAfter(reply)).toMatch(/^A message between the cluster's machines is damaged/);
});

test("a call with no bytes is not taken for work under way", async () => {
  const wire = fakeWire();
  const { serving } = await echoOver(wire);
  wire.hear({ data: framed({ ...usual, step: "send", method: "run", offset: 0, bytes: 0 }) });
  expect(await isIdle(serving)).toBe(true);
});
