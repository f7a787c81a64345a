import { expect, test } from "vitest";
import { mask } from "./screen.ts";

const SHORT = "k3x9".repeat(3);
const LETTERS = "qzkwtbra".repeat(2);
const PASSWORD = ["cedar", 311].join("");
const HASH = "9f3c07ab1e".repeat(4);
const PHRASE = "maple tiger window river";

test.each([
  ['The passphrase for the backup disk is "§".', PHRASE],
  ["Unlock it with the passphrase '§' first", PHRASE],
  ["Type “§” as the passphrase.", PHRASE],
  ['The pass phrase was "§"', PHRASE],
  ["my seed phrase is `§`", PHRASE],
  ['I changed the wifi password to "§"', "Maple Tiger Window 7"],
  ['Passphrase: "§"', "Maple tiger window"],
  ['When it asks for the passphrase, type "§"', PHRASE],
  ['The passphrase (for the NAS) should be **"§"**', "Maple, tiger & Ada's window"],
  ['The passphrase is:\n"§"', PHRASE],
  ['Use "§" as passphrase', PHRASE],
  [`Use "§" for the SSH key's passphrase`, PHRASE],
  ['The passphrase for the disk is "§"', "maple.tiger.window"],
  ['The recovery phrase is "§"', PHRASE],
  ['mnemonic: "§"', PHRASE],
  ["Don't commit the token: §", HASH],
  ["Commit signing token: §", HASH],
  ["Change of the admin password: §", HASH.slice(0, 12)],
  ["GitHub token: §", HASH],
  ["The fix for CI is to use this token: §", HASH],
  ["The fix for the login is the token: §", HASH],
  ["I made the commit, token: §", HASH],
  ["Fix for the deploy: API_TOKEN: §", HASH],
  ["Fix for the expired token: §", SHORT + LETTERS],
  ["Redis cache key: §", `${"aB3dE9fG2h".repeat(4)}xyz=`],
  ["API key: §", `node-${HASH}`],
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
  `Fix for the expired token: ${HASH}`,
  `The patch for the leaked API key is \`${HASH}\`.`,
  `Commit that rotates the secret: ${HASH.slice(0, 12)}`,
  `Revert of the password reset: ${HASH.slice(0, 9)}`,
  `Cache restored from key: Linux-node-${HASH}`,
  `Cache hit occurred on the primary key Linux-build-${HASH}`,
  `The CI cache key: ${HASH}${HASH.slice(0, 24)}`,
  `  with:\n    key: v2-deps-${HASH}`,
  `Cache saved with the key: node-cache-Linux-x64-npm-${HASH}`,
  `key: setup-go-1.22.3-${HASH}`,
  "For the passphrase, use `read_from_agent`",
  'The passphrase prompt is "Unlock the disk now"',
  'It fails with password "must be eight characters"',
  'Show "Welcome back to work" as the password hint',
  'The tests pass "with flying colours today"',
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
