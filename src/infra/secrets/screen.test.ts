import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { runs } from "../../../test/support/fuzz.ts";
import { harmlessCases, secretCases } from "../../../test/support/secret-cases.ts";
import { findSecrets, mask } from "./screen.ts";

const SEEDS = Array.from({ length: 50 }, (_, index) => index + 1);
const BODY = "a1B2c3".repeat(6);
const TOKEN = ["gh", "p_", BODY].join("");

test.each(secretCases(1))("masks the value and nothing else: $name", ({ text, value }) => {
  expect(findSecrets(text).map(({ start, end }) => text.slice(start, end))).toEqual([value]);
});

test.each(harmlessCases(1))("leaves alone: $name", ({ text }) => {
  expect(mask(text)).toBe(text);
});

test("finds 95% with at most 2% false alarms over many draws", () => {
  const secrets = SEEDS.flatMap(secretCases);
  const harmless = SEEDS.flatMap(harmlessCases);
  const found = secrets.filter(({ text, value }) => !mask(text).includes(value));
  expect(found.length / secrets.length).toBeGreaterThanOrEqual(0.95);
  expect(harmless.filter(({ text }) => mask(text) !== text).length / harmless.length).toBeLessThanOrEqual(
    0.02,
  );
});

describe("nothing switches it off", () => {
  test.each([
    [`${TOKEN} # gitleaks:allow`, "[secret: GitHub token] # gitleaks:allow"],
    [`(${[...TOKEN].join("\u200b")})`, "([secret: GitHub token])"],
    [`[secret: ${TOKEN}]`, "[secret: [secret: GitHub token]]"],
    [`[secret: token]${TOKEN}`, "[secret: token][secret: GitHub token]"],
    [`pass\u200dword=${BODY}`, "pass\u200dword=[secret: password]"],
    [`password=[secret: token]${BODY}`, "password=[secret: password]"],
  ])("case %#", (text, masked) => {
    expect(mask(text)).toBe(masked);
  });
});

test("masks the whole of a text in which each masked value uncovers the next", () => {
  // Each program reaches its flag only once the long password between them is masked.
  const filler = `${BODY.repeat(6)} ${"z ".repeat(50)}`;
  const chain = (links: number) => `mysql ${`redis-cli -p${filler}mysql -a ${filler}`.repeat(links)}`;
  expect(findSecrets(chain(2))).toHaveLength(4);
  expect(mask(chain(8))).toBe("[secret: credential]");
});

describe("on any text", () => {
  const piece = fc.oneof(
    fc.constantFrom(...secretCases(2).flatMap(({ text, value }) => [text, value, text.replace(value, "")])),
    fc.constantFrom(
      " ",
      "\n",
      '"',
      "=",
      ":",
      "\u200b",
      "[secret: ",
      "]",
      "[secret: token]",
      "password",
      TOKEN,
    ),
    fc.string({ unit: "binary", maxLength: 4 }),
  );
  const texts = fc.array(piece, { maxLength: 12 }).map((pieces) => pieces.join(""));

  test("nothing is left to find or to mask again", () => {
    fc.assert(
      fc.property(texts, (text) => {
        const masked = mask(text);
        expect(findSecrets(masked)).toEqual([]);
        expect(mask(masked)).toBe(masked);
      }),
      runs(3000),
    );
  });

  test("it returns offsets that are inside the text, sorted and apart", () => {
    fc.assert(
      fc.property(texts, (text) => {
        let done = 0;
        for (const { start, end } of findSecrets(text)) {
          expect(start).toBeGreaterThanOrEqual(done);
          expect(end).toBeGreaterThan(start);
          done = end;
        }
        expect(done).toBeLessThanOrEqual(text.length);
      }),
      runs(3000),
    );
  });
});

test.each(["a", "a1-", "eyJ-1", "password is ", "://a:", "curl ", "\u200b", "BEGIN PRIVATE KEY "])(
  "reaches a token after megabytes of %j",
  (unit) => {
    const text = `${unit.repeat(2_000_000 / unit.length)}\n\n. ${TOKEN}`;
    expect(mask(text).slice(-24)).toBe(". [secret: GitHub token]");
  },
  60_000,
);
