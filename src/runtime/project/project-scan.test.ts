import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { attempt } from "../../core/errors.ts";
import { ProjectScan, type ScanOptions } from "./project-scan.ts";

const KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\n";
const WAYS = [
  ["events", {}],
  ["looking again", { mostWatches: 0 }],
] as const;

function projectOf(contents: Record<string, string>, options: ScanOptions = {}) {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "sw-test-")));
  const at = (path: string) => join(root, path);
  const write = (path: string, content = "text") => {
    fs.mkdirSync(dirname(at(path)), { recursive: true });
    fs.writeFileSync(at(path), content);
  };
  for (const [path, content] of Object.entries(contents)) write(path, content);
  const scan = new ProjectScan(root, [at("closed")], options);
  onTestFinished(() => {
    scan.close();
    fs.rmSync(root, { recursive: true });
  });
  const hidden = () => scan.refresh().then(() => [...scan.hidden.keys()].sort());
  return { scan, at, write, hidden };
}

const named = (names: string) => Object.fromEntries(names.split(/\s*,\s*/).map((name) => [name, "text"]));

test("secrets are found by name, and keys by content", async () => {
  const files = {
    ...named(`.env, a/b/.env.local, prod.env, id_rsa, .env~, #.env#, .env.bak, ..env.swp, .env copy, .env (1), .env2,
      prod.env.old, .dev.vars, .dev.vars.staging, .streamlit/secrets.toml, config/secrets.yml, secrets.yaml~,
      config/master.key, config/credentials/production.key, prod.auto.tfvars, a.tfvars.json, terraform.tfstate.backup,
      .mcp.json, .cursor/mcp.json, .claude/settings.local.json, .kube/config, a/.docker/config.json, .next/standalone/.env,
      secrets copy.toml, secrets - Copy.yml, credentials (1).json, master.old.key, .git/credentials, .git/config.bak`),
    "mirror.git/config": "[remote]\n\turl = https://me:made-up@git.example/a.git",
    deploy: KEY,
    ".npmrc": "//registry.example/:_authToken=made-up",
    ".venv/pip.conf": "index-url = https://me:made-up@index.example/simple",
    "tls.pem": `certificate\n${KEY}`,
    "service-account.json": JSON.stringify({ private_key: KEY }),
  };
  const { hidden } = projectOf({ ...files, ".aws/config": "", ".venv/pyvenv.cfg": "" });
  expect(await hidden()).toEqual([...Object.keys(files), ".aws"].sort());
});

test("look-alikes, packages and a venv named .env are left alone", async () => {
  const { hidden, scan } = projectOf({
    ...named(`.env.example, .dev.vars.example, terraform.tfvars.sample, secrets.example.toml, id_rsa.pub, ca.pem, env.ts,
      app.env.ts, .env.d.ts, .environment, secrets.py, secrets.ts, config, config.json, mcp.json, .claude/settings.json,
      .secrets.baseline, .env/pyvenv.cfg, .env/CACHEDIR.TAG, .env/lib/site-packages/a/x.env, node_modules/@s/a/.env,
      closed/.env, target/CACHEDIR.TAG, .git/refs/heads/a.env, .git/config, a/.GIT/refs/heads/a.env, secrets-manager.yml`),
    ".gitmodules": "[submodule]\n\turl = https://me@git.example/a.git",
    ".npmrc": "always-auth=true\n@a:registry=https://r.example/@a\n//r.example/:_authToken=$" + "{NPM_TOKEN}",
    "uv.toml": 'index-url = "https://i.example"',
  });
  expect(await hidden()).toEqual([]);
  expect([".env", "node_modules/@s/a", "closed", "target", ".git"].map((path) => scan.kindOf(path))).toEqual([
    "dependencies",
    "package",
    "closed",
    "cache",
    "git",
  ]);
});

test.for(WAYS)("by %s, a secret's other names come and go with it", async ([, options]) => {
  const { hidden, at, write } = projectOf(named(".env, config/dev.txt, a/deploy"), options);
  expect(await hidden()).toEqual([".env"]);
  fs.linkSync(at(".env"), at("a/notes.txt"));
  fs.symlinkSync("config/dev.txt", at(".env.local"));
  write("a/deploy", KEY);
  execFileSync("mkfifo", [at("a/pipe")]);
  expect(await hidden()).toEqual([".env", "a/deploy", "a/notes.txt", "a/pipe", "config/dev.txt"]);
  for (const path of [".env.local", "a/notes.txt", "a/pipe"]) fs.rmSync(at(path));
  write("a/notes.txt");
  write("a/deploy");
  expect(await hidden()).toEqual([".env"]);
});

test.for(WAYS)("by %s, the listing is that of a new walk, and each write is told", async ([, options]) => {
  const path = fc.array(fc.constantFrom("a", "b", ".env", "pyvenv.cfg"), { minLength: 1, maxLength: 3 });
  const step = fc.tuple(fc.constantFrom("write", "write", "remove", "move"), path, path);
  const all = (scan: ProjectScan, folder = ""): string[] =>
    [...(scan.entries(folder) ?? [])]
      .flatMap(([name, kind]) => [`${join(folder, name)} ${kind}`, ...all(scan, join(folder, name))])
      .sort();
  const { scan, at, write } = projectOf({}, options);
  const feed = scan.follow();
  await fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 6 }), async (steps) => {
      for (const [verb, from, to] of steps)
        attempt(() => {
          if (verb === "write") write(join(...from));
          else if (verb === "move") fs.renameSync(at(join(...from)), at(join(...to)));
          else fs.rmSync(at(join(...from)), { recursive: true });
        });
      const fresh = new ProjectScan(scan.root, [], { mostWatches: 0 });
      await Promise.all([scan.refresh(), fresh.refresh()]);
      expect([all(scan), scan.hidden, scan.size]).toEqual([all(fresh), fresh.hidden, fresh.size]);
      const { paths, folders } = feed.take();
      for (const [verb, from] of steps)
        if (verb === "write" && scan.kindOf(join(...from)) === "file")
          expect(paths.has(join(...from)) || folders.has(from.slice(0, -1).join("/"))).toBe(true);
    }),
    { seed: 1, numRuns: 300, endOnFailure: true },
  );
});

test("a secret is found although the kernel's queue of events overflowed", async () => {
  const { hidden, at, write } = projectOf(named("busy/a, busy/b, quiet/a"));
  await hidden();
  const fds = ["busy/a", "busy/b"].map((path) => fs.openSync(at(path), "a"));
  for (let round = 0; round < 10_000; round++) for (const fd of fds) fs.writeSync(fd, "x");
  for (const fd of fds) fs.closeSync(fd);
  write("quiet/.env");
  expect(await hidden()).toEqual(["quiet/.env"]);
});

test("past the limit a large folder is unsearched, and the source beside it is searched", async () => {
  const data = Array.from({ length: 200 }, (_, n) => `data/${n % 20}/${n}.csv`).join();
  const { hidden, scan } = projectOf(named(`${data}, src/a/b/c/.env`), { mostEntries: 150 });
  expect((await hidden()).filter((path) => !path.startsWith("data/"))).toEqual(["src/a/b/c/.env"]);
  expect([...scan.hidden.values()]).toContain("unsearched");
});
