import { execFileSync, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import type { Session } from "./support/agent.ts";
import { WAIT_FOR_GO } from "./support/cells.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld({ SESSIONWELL_DISK_MB: "20" });
let session: Session;
beforeAll(async () => {
  // The project is this file's outside. view.test.ts copies to and from a view.
  session = await shared.agent.start({ name: "s", project_files: false });
});

const here = (path) => join(shared.world.project, path);
const there = (path) => join(session.workdir, path);
const write = (path, content) => shared.world.write(`project/${path}`, content);
const read = (path) => fs.readFileSync(path, "utf8");
const cp = (...args) => shared.world.json("cp", ...args);

test("a folder goes in and comes out with its bytes, modes, times and inner links", async () => {
  const bytes = Buffer.concat([randomBytes(1_500_000), Buffer.alloc(3 * 2 ** 20 - 1_500_000)]);
  write("tree/deep/données.bin", bytes);
  fs.chmodSync(write("tree/run.sh", "echo"), 0o4750);
  fs.symlinkSync("../run.sh", here("tree/deep/link"));
  fs.mkdirSync(here("tree/empty"), 0o750);
  for (const path of ["tree/run.sh", "tree/deep"]) fs.utimesSync(here(path), 1e9, 1e9);

  expect(await shared.world.cli(["cp", "tree", "s:"])).toMatchObject({
    status: 0,
    stdout: "Copied 2 files (3 MB) and 1 link to s:tree\n",
  });
  expect(await session.run("1")).not.toHaveProperty("artifacts_created");
  expect(await cp(`${session.id}:tree`, "back")).toMatchObject({
    ok: true,
    files: 2,
    folders: 3,
    skipped: [],
  });
  expect(fs.readFileSync(here("back/deep/données.bin")).equals(bytes)).toBe(true);
  expect(fs.statSync(here("back/run.sh"))).toMatchObject({ mode: 0o100750, mtimeMs: 1e12 });
  expect(fs.statSync(here("back/deep")).mtimeMs).toBe(1e12);
  expect(fs.statSync(here("back/empty")).mode).toBe(0o40750);
  expect(fs.readlinkSync(here("back/deep/link"))).toBe("../run.sh");
  expect(await cp("s:tree", "back")).toMatchObject({ destination: here("back/tree") });
  expect(await cp("tree/run.sh", "s:new/bin/")).toMatchObject({ destination: "new/bin/run.sh" });
});

test("one file that exists stops the whole copy, until --force", async () => {
  for (const name of ["a", "z"]) write(`pair/${name}`, "new");
  await session.call("session_write_file", { path: "merged/z", content: "old" });
  expect(await cp("pair/.", "s:merged")).toMatchObject({
    code: "conflict",
    remedy: expect.stringContaining("--force"),
  });
  expect([fs.readdirSync(there("merged")), read(there("merged/z"))]).toEqual([["z"], "old"]);
  expect(await cp("--force", "pair/.", "s:merged")).toMatchObject({ files: 2 });
  expect([fs.readdirSync(there("merged")), read(there("merged/z"))]).toEqual([["a", "z"], "new"]);
});

test("no link is read or written through, and a pipe is named and not opened", async () => {
  const kept = write("private/kept", "kept");
  write("payload", "payload");
  fs.mkdirSync(there("odd"));
  fs.symlinkSync(kept, there("odd/file"));
  fs.symlinkSync(here("private"), there("odd/folder"));
  fs.symlinkSync("../private/kept", there("odd/up"));
  execFileSync("mkfifo", [there("odd/pipe")]);

  const { skipped } = await cp("s:odd", "odd");
  expect(skipped.map(({ path }) => path)).toEqual(["odd/file", "odd/folder", "odd/pipe", "odd/up"]);
  expect(fs.readdirSync(here("odd"))).toEqual([]);
  const refused = await Promise.all([
    cp("s:odd/file", "got"),
    cp("s:odd/pipe", "got"),
    cp("s:odd/folder/kept", "got"),
    cp("-f", "payload", "s:odd/folder/kept"),
    cp("-f", "payload", "s:odd/folder/"),
  ]);
  expect(refused.map(({ code }) => code)).toEqual(Array(5).fill("validation"));
  expect(await cp("-f", "payload", "s:odd/file")).toMatchObject({ files: 1 });
  fs.symlinkSync(kept, here("alias"));
  expect(await cp("-f", "s:odd/file", "alias")).toMatchObject({ files: 1 });
  expect([read(kept), read(here("alias"))]).toEqual(["kept", "payload"]);
});

test("what cannot work is refused before anything is written", async () => {
  fs.truncateSync(write("large", ""), 30 * 2 ** 20);
  const refused = await Promise.all([
    cp("large", "s:"),
    cp("s:missing", "."),
    cp("s:../session.json", "."),
    cp("nobody:x", "."),
    cp("s:", "no/such/folder"),
  ]);
  expect(refused.map(({ code }) => code)).toEqual([
    "resource_exhausted",
    "not_found",
    "permission_denied",
    "not_found",
    "not_found",
  ]);
  expect(fs.existsSync(there("large"))).toBe(false);
  expect((await shared.world.cli(["cp", "a", "b"])).status).toBe(2);
});

test("a failed write names the destination, and leaves the file that was there", async () => {
  fs.truncateSync(write("result", ""), 10 * 2 ** 20);
  fs.writeFileSync(there("earlier"), "kept");
  const { command, args, ...options } = shared.world.launch(["cp", "-f", "result", "s:earlier"]);
  const { stderr } = spawnSync("sh", ["-c", 'ulimit -f 8192; exec "$@"', "sh", command, ...args], options);
  expect(String(stderr)).toContain('result" cannot be copied to "earlier"');
  expect(read(there("earlier"))).toBe("kept");
});

test("a file that arrives during a run is not its artifact", async () => {
  const runId = await session.begin(WAIT_FOR_GO);
  write("go", "");
  await cp("go", "s:");
  expect((await session.finish(runId)).artifacts_created).toEqual([{ path: "begun", size: 0 }]);
});

test("a long copy shows progress, and Ctrl-C leaves no part of the file", async () => {
  fs.writeFileSync(there("huge"), "");
  fs.truncateSync(there("huge"), 2 ** 38);
  fs.mkdirSync(here("partial"));
  const child = shared.world.spawn(["cp", "s:huge", "partial"]);
  expect(String((await once(child.stderr, "data"))[0])).toMatch(/Copying: .* of 256 GB/);
  child.kill("SIGINT");
  expect((await once(child, "close"))[0]).toBe(1);
  expect(fs.readdirSync(here("partial"))).toEqual([]);
});
