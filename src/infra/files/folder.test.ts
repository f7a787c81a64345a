import { linkSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { canonical } from "../../core/paths.ts";
import { listFiles } from "../../runtime/files/workdir-files.ts";
import { removeTree } from "./trees.ts";

test("a large folder is listed in order, and other work goes on meanwhile", async () => {
  const workdir = canonical(mkdtempSync(join(tmpdir(), "sw-test-")));
  onTestFinished(() => removeTree(workdir));
  const names = Array.from({ length: 7000 }, (_, index) => `é-a-name-that-is-long-enough-${index}`).sort();
  const [first = "", ...others] = names.map((name) => join(workdir, name));
  writeFileSync(first, "");
  for (const path of others) linkSync(first, path);

  let hasOtherRun = false;
  setImmediate(() => {
    hasOtherRun = true;
  });
  const page = await listFiles(workdir, "", undefined, 50);
  expect(hasOtherRun).toBe(true);
  const next = await listFiles(workdir, "", page.at(-1)?.key, 50);
  expect([...page, ...next].map(({ row }) => row.path)).toEqual(names.slice(0, 100));
});
