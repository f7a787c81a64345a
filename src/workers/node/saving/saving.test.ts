import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { inspect } from "node:util";
import fc from "fast-check";
import { beforeEach, expect, test, vi } from "vitest";
import { bytesIn, scratchFolder } from "../../../../test/support/folders.ts";
import { Baseline } from "./baseline.ts";
import { Blame } from "./blame.ts";
import { load, save } from "./index.ts";

const MB = 1024 * 1024;
let path = "";
beforeEach(() => {
  // The test runner has timers of its own.
  vi.spyOn(process, "getActiveResourcesInfo").mockReturnValue([]);
  path = join(scratchFolder(), "variables");
});

function scopeOf(variables, isWanted = () => false) {
  return {
    workdir: "/nowhere",
    names: () => Object.keys(variables),
    define: (name, value) => Object.assign(variables, { [name]: value }),
    baseline: new Baseline({ variableNames: () => Object.keys(variables) }),
    blame: new Blame(),
    sources: () => [],
    compiled: () => [],
    isWanted,
  };
}

function saved(variables, request = {}, isWanted = undefined) {
  Object.assign(globalThis, variables);
  try {
    return save(scopeOf(variables, isWanted), request, path);
  } finally {
    for (const name of Object.keys(variables)) delete globalThis[name];
  }
}

async function loaded(request = {}) {
  const values = {};
  const steps = new Set();
  return { ...(await load(scopeOf(values), request, path, (name) => steps.add(name))), values, steps };
}

/** Every property, attribute and entry, with a number for each object so that sharing shows. */
function shapeOf(roots) {
  const numbers = new Map();
  const number = (value) => {
    if (Object(value) !== value) return value;
    if (!numbers.has(value)) numbers.set(value, numbers.size);
    return { node: numbers.get(value) };
  };
  const shape = [roots.map(number)];
  for (const node of numbers.keys()) {
    const properties = Reflect.ownKeys(node).map((key) => {
      const { value, ...attributes } = Object.getOwnPropertyDescriptor(node, key);
      return [key, number(value), attributes];
    });
    const entries = node instanceof Map || node instanceof Set ? [...node.entries()].flat().map(number) : [];
    const look = entries.length + properties.length === 0 && inspect(node);
    shape.push([
      Object.getPrototypeOf(node)?.constructor.name,
      Object.isExtensible(node),
      properties,
      entries,
      look,
    ]);
  }
  return shape;
}

const anyValue = fc.anything({
  maxDepth: 2,
  withBigInt: true,
  withBoxedValues: true,
  withDate: true,
  withMap: true,
  withSet: true,
  withNullPrototype: true,
  withSparseArray: true,
  withTypedArray: true,
  stringUnit: "binary",
});
const CONTAINERS = [() => ({}), () => [], () => new Map(), () => new Set(), () => Object.create(null)];
const link = fc.record({
  from: fc.nat(7),
  to: fc.oneof(fc.record({ node: fc.nat(7) }), fc.record({ value: anyValue })),
  key: fc.constantFrom("a", "b", "__proto__", "", "0", "1", "2", "900", "4000000000", Symbol.for("s")),
  attributes: fc.record({ writable: fc.boolean(), enumerable: fc.boolean(), configurable: fc.boolean() }),
  isOrdinary: fc.boolean(),
});

test("any graph comes back the same, also around a variable that cannot be saved", async () => {
  const kinds = fc.array(fc.constantFrom(...CONTAINERS), { minLength: 8, maxLength: 8 });
  const property = fc.asyncProperty(
    kinds,
    fc.array(link, { maxLength: 30, size: "max" }),
    fc.nat(7),
    async (makers, links, frozen) => {
      const nodes = makers.map((make) => make());
      for (const { from, to, key, attributes, isOrdinary } of links) {
        const [holder, value] = [nodes[from], "node" in to ? nodes[to.node] : to.value];
        const ordinary = { writable: true, enumerable: true, configurable: true };
        if (holder instanceof Map && isOrdinary) holder.set(value, nodes[frozen]);
        else if (holder instanceof Set && isOrdinary) holder.add(value);
        else Reflect.defineProperty(holder, key, { value, ...(isOrdinary ? ordinary : attributes) });
      }
      Object.freeze(nodes[frozen]);
      const reply = saved({
        one: nodes[0],
        bad: [nodes[1], [[new Promise(() => {})]]],
        two: nodes[1],
        all: nodes,
      });
      expect(reply.skipped).toEqual([{ name: "bad", reason: "it holds a pending promise" }]);
      const { one, two, all } = (await loaded()).values;
      expect(shapeOf([one, two, all])).toStrictEqual(shapeOf([nodes[0], nodes[1], nodes]));
    },
  );
  await fc.assert(property, { seed: 6, numRuns: 120 });
});

test("a list of 100,000 links, a long array and a long string come back", async () => {
  let list = null;
  for (let at = 0; at < 100_000; at++) list = { at, next: list };
  const numbers = Object.assign(
    Array.from({ length: 20_000 }, (_, at) => at / 3),
    { unit: "m" },
  );
  const text = `x${"😀".repeat(400_000)}\ud800`;
  saved({ list, numbers, texts: Array(100).fill(text) });
  expect(bytesIn(dirname(path))).toBeLessThan(20 * MB);
  const { values } = await loaded();
  let length = 0;
  for (let link = values.list; link; link = link.next) length++;
  expect([length, values.texts[99] === text, values.numbers.unit]).toEqual([100_000, true, "m"]);
  expect(values.numbers.join()).toBe(numbers.join());
});

test("what is too large, or is to be skipped, costs only itself", async () => {
  const variables = { large: new Uint8Array(2 * MB), left: 1, later: 2, small: [3] };
  expect(saved(variables, { mostBytes: MB, skip: { left: "asked" } })).toEqual({
    variables: ["later", "small"],
    skipped: [
      { name: "left", reason: "asked" },
      { name: "large", reason: "it is too large: saved variables may take 1,048,576 bytes in all" },
    ],
  });
  const { values, skipped, steps } = await loaded({ skip: { later: "it hung" } });
  expect([values, skipped]).toEqual([{ small: [3] }, [{ name: "later", reason: "it hung" }]]);
  expect(steps).toContain("small");
});

test.for([
  ["objects", () => Array.from({ length: 200_000 }, (_, at) => ({ at }))],
  ["numbers", () => Array(500_000).fill(1)],
  ["bytes", () => new Uint8Array(64 * MB)],
  ["text", () => "x".repeat(32 * MB)],
])("a request that arrives stops the saving of %s", ([, make]) => {
  const isWanted = () => bytesIn(dirname(path)) > 100_000;
  expect(saved({ large: make() }, {}, isWanted)).toEqual({ failure: "abandoned" });
  expect(bytesIn(dirname(path))).toBeLessThan(5 * MB);
});

test("a newer, cut or foreign file is refused", async () => {
  saved({ x: 1 });
  const file = readFileSync(path);
  rmSync(join(dirname(path), "0"));
  expect(await loaded()).toMatchObject({ failure: "unreadable", detail: expect.stringMatching(/damaged/) });
  file[file.indexOf("\n") + 1] = 3;
  writeFileSync(path, file);
  expect((await loaded()).detail).toMatch(/format 3, and this version reads 2: upgrade/);
  writeFileSync(path, "something else");
  expect((await loaded()).detail).toBe("the file does not hold saved variables");
});
