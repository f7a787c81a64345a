import { expect, test } from "vitest";
import { mask } from "./screen.ts";

const SHORT = "k3x9".repeat(3);
const LETTERS = "qzkwtbra".repeat(2);
const PASSWORD = ["cedar", 311].join("");

test.each([
  ["the token is §", SHORT],
  ["SERVICE_TOKEN=§", LETTERS],
  ["Here is the API key:\n```\n§\n```", LETTERS],
  ["TOTP_SEED=§", LETTERS.toUpperCase()],
  ["tool -u bob -h db -p §", PASSWORD],
  ["tool -p § --user bob", PASSWORD],
  ["tool login bob §", PASSWORD],
])("masks by context: %j", (template, value) => {
  expect(mask(template.replace("§", value)).replace(/\[secret: [\w ]+\]/, "§")).toBe(template);
});

test.each([
  `build ${SHORT} is done`,
  `the key is ${SHORT}`,
  "the token is sha256base64url",
  "token = refreshedAccessToken",
  "secret = base64.b64decode(raw)",
  "tool -u bob -p 127.0.0.1:80:80",
  "tool -u bob -p shop-2024",
  "tool login bob host01.corp.dev",
  "I can login to staging01",
])("leaves alone: %j", (text) => {
  expect(mask(text)).toBe(text);
});
