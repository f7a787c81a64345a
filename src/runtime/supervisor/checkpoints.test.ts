import { mkdirSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { SessionFolder } from "../files/session-folder.ts";
import { Checkpoints } from "./checkpoints.ts";

test("a checkpoint that ends after a stop does not bring the session's folder back", async () => {
  const home = scratchFolder();
  const session = new SessionFolder(join(home, "session"));
  mkdirSync(session.temp, { recursive: true });
  const checkpoints = new Checkpoints(session, {}, new Set());
  const storing = checkpoints.withTransfer((transfer) => {
    writeFileSync(join(session.temp, transfer.file), "variables");
    renameSync(session.path, join(home, "trash"));
    return checkpoints.store(transfer, {});
  }, 1000);
  await expect(storing).rejects.toThrow("ENOENT");
  expect(readdirSync(home)).toEqual(["trash"]);
});
