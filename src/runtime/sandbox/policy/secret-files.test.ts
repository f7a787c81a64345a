import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findSecretFiles } from "./secret-files.ts";

const KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\n";

function secretsAmong(contents) {
  const project = mkdtempSync(join(tmpdir(), "sw-test-"));
  onTestFinished(() => rmSync(project, { recursive: true }));
  for (const [name, content] of Object.entries(contents)) {
    mkdirSync(dirname(join(project, name)), { recursive: true });
    writeFileSync(join(project, name), content);
  }
  const { files, folders, complete } = findSecretFiles(project, [join(project, "skipped")]);
  return { found: [...files, ...folders].map((path) => relative(project, path)).sort(), complete };
}

test("secrets are found by name, and keys by content", () => {
  const files = {
    ".env": "",
    "a/b/.env.local": "",
    "prod.env": "",
    id_rsa: "",
    deploy: KEY,
    ".npmrc": "//registry.example/:_authToken=made-up",
    ".venv/pip.conf": "index-url = https://me:made-up@index.example/simple",
    "tls.pem": `certificate\n${KEY}`,
    "service-account.json": JSON.stringify({ private_key: KEY }),
  };
  expect(secretsAmong({ ...files, ".aws/config": "" })).toEqual({
    found: [...Object.keys(files), ".aws"].sort(),
    complete: true,
  });
});

test("templates, public keys, packages and a venv named .env are left alone", () => {
  const names = [
    ".env.example",
    "id_rsa.pub",
    "ca.pem",
    ".env/pyvenv.cfg",
    "node_modules/.env",
    "skipped/.env",
  ];
  expect(secretsAmong(Object.fromEntries(names.map((name) => [name, "public"]))).found).toEqual([]);
});

test("registry settings without a login stay readable", () => {
  const npmrc =
    "always-auth=true\n@a:registry=https://r.example/@a\n//r.example/:_authToken=$" + "{NPM_TOKEN}";
  expect(secretsAmong({ ".npmrc": npmrc, "uv.toml": 'index-url = "https://i.example"' }).found).toEqual([]);
});

test("more secrets than can be hidden are owned up to", () => {
  const { found, complete } = secretsAmong(
    Object.fromEntries(Array.from({ length: 501 }, (_, n) => [`${n}.env`, ""])),
  );
  expect([found.length, complete]).toEqual([500, false]);
});
