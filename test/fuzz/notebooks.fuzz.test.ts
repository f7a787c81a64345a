import fc from "fast-check";
import { expect, test } from "vitest";
import { Refusal } from "../../src/core/errors.ts";
import { readNotebook } from "../../src/features/notebooks/run/reader.ts";
import { fits, mentionsIn } from "../../src/features/notebooks/setup/mentions.ts";
import { bent, jsonOf, promptly, pumped, runs, soup } from "../support/fuzz.ts";

const PIECES = [
  "x",
  " ",
  "\n",
  "\r\n",
  '"',
  "'",
  "`",
  "/",
  "..",
  "*",
  "{",
  "}",
  "$",
  "%",
  "!",
  "=",
  "import ",
  "<<<<<<< ",
];
const cell = fc.record({
  cell_type: fc.constantFrom("code", "code", "markdown", "raw"),
  source: fc.oneof(soup(PIECES), fc.array(soup(PIECES), { maxLength: 3 })),
  input: soup(PIECES),
  metadata: fc.record({ tags: fc.subarray(["raises-exception", "skip-execution"]) }),
});
const cells = fc.array(cell, { maxLength: 4 });
const notebook = fc.record({
  nbformat: fc.constantFrom(3, 4),
  metadata: fc.record({
    kernelspec: fc.record({ name: fc.string(), language: fc.constantFrom("python", "bash", "") }),
  }),
  worksheets: fc.array(fc.record({ cells }), { maxLength: 2 }),
  cells,
});

function readOrRefused(bytes) {
  try {
    return promptly(() => readNotebook("n", bytes)).cells;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return [];
  }
}

test("a bent or cut notebook is refused, or gives cells of code in order", () => {
  fc.assert(
    fc.property(bent(notebook), fc.option(fc.nat(400), { freq: 2 }), (value, cut) => {
      const read = readOrRefused(Buffer.from(jsonOf(value)).subarray(0, cut ?? undefined));
      for (const [at, { code, position }] of read.entries()) {
        expect(code).toMatch(/^[^\r]+$/);
        expect(position).toBeGreaterThan(read[at - 1]?.position ?? 0);
      }
    }),
    runs(400),
  );
});

test("a whole notebook gives the code of each cell that runs, word for word", () => {
  const plain = fc.record({
    cell_type: fc.constantFrom("code", "code", "markdown", "raw"),
    source: fc.array(soup(PIECES.filter((piece) => !piece.includes("\r"))), { maxLength: 3 }),
  });
  fc.assert(
    fc.property(
      fc.array(plain, { maxLength: 5 }),
      fc.boolean(),
      fc.boolean(),
      (given, isJoined, isWindows) => {
        fc.pre(!given.some(({ source }) => source.join("").includes("\r")));
        const cells = given.map((one) => ({ ...one, source: isJoined ? one.source.join("") : one.source }));
        const text = JSON.stringify({ nbformat: 4, cells }, null, 1);
        const saved = isWindows ? `\ufeff${text.replaceAll("\n", "\r\n")}` : text;
        const code = given
          .filter(({ cell_type }) => cell_type === "code")
          .map(({ source }) => source.join(""));
        expect(readOrRefused(Buffer.from(saved)).map((one) => one.code)).toEqual(
          code.filter((one) => one.trim()),
        );
      },
    ),
    runs(200),
  );
});

test("a long cell is read and searched for paths in linear time", () => {
  fc.assert(
    fc.property(pumped(PIECES, 100_000), fc.constantFrom("python3", "bash"), (text, language) => {
      readOrRefused(Buffer.from(jsonOf({ nbformat: 4, cells: [{ cell_type: "code", source: `${text}` }] })));
      const { names } = promptly(() => mentionsIn([{ language, code: `${text}` }]));
      expect(names.filter((name) => name.includes("/") || name === "..")).toEqual([]);
    }),
    runs(20),
  );
});

test("a pattern fits the names that its regular expression does", () => {
  const text = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 6 });
  fc.assert(
    fc.property(text("a", "b"), text("a", "b", "*"), (name, pattern) => {
      expect(fits(name, pattern)).toBe(new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(name));
    }),
    runs(500),
  );
});
