import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { FolderLock } from "./folder-lock.ts";

test("tidying removes every name that nobody listens on, and leaves a live hold", async () => {
  const folder = scratchFolder();
  const lock = new FolderLock(folder);
  await lock.shared(async () => {
    const held = readdirSync(folder);
    for (const name of ["draft.dead", "shared.dead", "exclusive.dead"]) writeFileSync(join(folder, name), "");
    await lock.tidy();
    expect(readdirSync(folder)).toEqual(held);
    expect(await lock.exclusive(false, async () => "entered")).toBeUndefined();
  });
});
