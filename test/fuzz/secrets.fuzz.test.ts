import fc from "fast-check";
import { expect, test } from "vitest";
import { findSecrets, mask } from "../../src/infra/secrets/screen.ts";
import { promptly, pumped, runs, soup } from "../support/fuzz.ts";

// Whole pasted cases in any order are in src/infra/secrets/screen.test.ts. These are the rules' own fragments.
const BODY = "a1B2c3".repeat(6);
const TOKEN = ["gh", "p_", BODY].join("");
const PIECES = [
  ...[
    "password",
    "token",
    "key",
    "auth",
    "cookie",
    "PIN",
    "login",
    "密码",
    " is ",
    "Bearer ",
    "Basic ",
    "user ",
  ],
  ...[
    "mysql ",
    "curl ",
    " -p",
    " -u ",
    "echo ",
    "| sudo -S",
    "login(",
    "://",
    "@",
    "@tcp(",
    ":5432:",
    "hooks.",
  ],
  ...["-----BEGIN ", "-----END ", "PRIVATE KEY", "eyJ", "sk-", "|\n|---|\n", "[secret: ", "[secret: token]"],
  ...["=", ":", " ", "\n", "\\n", '"', "'", "\\", "|", ",", ";", ".", "-", "_", "/", "<", ">", "(", "\u200b"],
  ...["a", "1", "Tiger42!", BODY, `${BODY}${BODY}\n`],
];

test("no text around a token, and no invisible character in it, hides it", () => {
  const hidden = fc.tuple(fc.nat(TOKEN.length), fc.constantFrom("", "\u200b", "\u00ad", "\u{e0041}"));
  const around = soup(PIECES.filter((piece) => !piece.includes(BODY)));
  const property = fc.property(around, hidden, around, (before, [at, invisible], after) => {
    const masked = mask(`${before} ${TOKEN.slice(0, at)}${invisible}${TOKEN.slice(at)} ${after}`);
    expect(masked).not.toMatch(/a1B2|B2c3/);
  });
  fc.assert(property, runs(500));
});

test("masking changes only what was found, and leaves nothing to find", () => {
  const property = fc.property(soup(PIECES, 16), (text) => {
    const expected = findSecrets(text).reduceRight(
      (rest, { kind, start, end }) => `${rest.slice(0, start)}[secret: ${kind}]${rest.slice(end)}`,
      text,
    );
    expect([mask(text), findSecrets(expected)]).toEqual([expected, []]);
  });
  fc.assert(property, runs(1000));
});

test("a token is reached promptly after any long repetition", () => {
  const property = fc.property(pumped(PIECES, 100_000), (text) => {
    expect(promptly(() => mask(`${text}\n\n. ${TOKEN}`)).slice(-60)).not.toContain(TOKEN);
  });
  fc.assert(property, runs(12));
});
