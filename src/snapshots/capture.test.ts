import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../../test/support/folders.ts";
import { sha256 } from "../core/ids.ts";
import { Capture } from "./capture.ts";
import { TreeWriter } from "./tree.ts";

test("a file that is written to while it is read is named", async () => {
  const folder = scratchFolder();
  for (const name of ["log", "still"]) writeFileSync(join(folder, name), "first");
  const capture = new Capture(new TreeWriter({ has: () => false, put: async (bytes) => sha256(bytes) }), {
    unchanged: new Map(),
    mappedInodes: new Set(),
    mostBytes: 100,
    onBytes: () => appendFileSync(join(folder, "log"), "more"),
  });
  await capture.addFolder(folder);
  expect(capture.changing).toEqual(["log"]);
});
