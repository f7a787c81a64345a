import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findPaths } from "./programs.ts";

test("a star matches within one name, through links, and the highest version comes first", () => {
  const root = mkdtempSync(join(tmpdir(), "paths[*]-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const name of ["v/3.9/bin", "v/3.10/bin", "v/3x1/bin", "v/3.11/deep/bin", "v/.old/bin", "g++/bin"])
    mkdirSync(join(root, name), { recursive: true });
  symlinkSync("3.9", join(root, "v/3.8"));
  const found = (...patterns: string[]) => findPaths(root, patterns).map((path) => relative(root, path));
  expect(found("v/3.*/bin", "v/3.9/bin")).toEqual(["v/3.10/bin", "v/3.9/bin", "v/3.8/bin"]);
  expect(found("v/*d/bin", "g++*/bin", "missing/*", "V*")).toEqual(["v/.old/bin", "g++/bin"]);
});
