import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { OutputStore } from "../output/output-store.ts";
import { PythonInstall } from "../packages/python.ts";
import { Staging } from "../packages/staging.ts";
import { findLogins } from "../sandbox/policy/git-logins.ts";
import { makeBelow, SessionFolder } from "./session-folder.ts";

const root = realpathSync(mkdtempSync(join(tmpdir(), "sw-unit-")));
const stopped = new SessionFolder(join(root, "stopped"));
afterAll(() => rmSync(root, { recursive: true }));

test("folders are made below one that is there", () => {
  for (const name of ["c", "d"]) makeBelow(root, join(root, "a/b", name));
  expect(readdirSync(join(root, "a/b")).sort()).toEqual(["c", "d"]);
});

test("late output does not bring back a stopped session's folder", () => {
  const output = new OutputStore(stopped.path, 1000);
  output.addNote("late");
  output.addRich({ kind: "display", data: { "text/html": "<b>late</b>" } }, { text: "late\n" });
  expect([output.hasGap, existsSync(stopped.path)]).toEqual([true, false]);
});

test.for([
  ["a new interpreter", () => stopped.replaceRecord({})],
  [
    "a copy of git's settings",
    async () => {
      const project = join(root, "project");
      mkdirSync(join(project, ".git"), { recursive: true });
      for (const name of ["HEAD", "config"]) writeFileSync(join(project, ".git", name), "helper = store");
      findLogins([join(project, ".git")], stopped.gitConfigs);
    },
  ],
  [
    "an install",
    () => {
      const staging = new Staging(join(stopped.path, "staging/one"), {}, AbortSignal.abort(), () => {});
      const [order, interpreter] = [
        { name: "six", extras: [] },
        { version: "3.12.0", importPaths: [] },
      ];
      return new PythonInstall(order, staging, interpreter, root, root).stage();
    },
  ],
])("nor does %s", async ([, work]) => {
  await expect(work()).rejects.toMatchObject({ code: "ENOENT", path: expect.stringContaining(stopped.path) });
  expect(existsSync(stopped.path)).toBe(false);
});
