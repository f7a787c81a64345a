import {
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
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

/** A store, and a worker that writes these `files` and this `list`. */
function newStore() {
  const session = new SessionFolder(scratchFolder());
  for (const folder of [session.temp, session.pieces]) mkdirSync(folder);
  const checkpoints = new Checkpoints(session, { workers: new Map() }, new Set());
  const save = (files, list, alsoDo = (_folder) => {}) =>
    checkpoints.withTransfer((transfer) => {
      const folder = join(session.temp, transfer.file, "..");
      for (const [name, text] of Object.entries({ ...files, data: "header", "data.pieces": list }))
        writeFileSync(join(folder, name), text);
      alsoDo(folder);
      return checkpoints.store(transfer, {}, "python3", 1);
    }, 100_000);
  const stored = () =>
    readdirSync(session.pieces).map((name) => readFileSync(join(session.pieces, name), "utf8"));
  return { session, checkpoints, save, stored: () => stored().sort() };
}

test("checkpoints share their pieces, and a piece goes with the last one that lists it", async () => {
  const { checkpoints, save, stored } = newStore();
  const first = await save({ 0: "shared", 1: "first" }, "0 6\n1 5\n");
  const [shared] = readFileSync(join(checkpoints.pathOf(first), "data.pieces"), "utf8").split("\n");
  // The first checkpoint is given up while the second is being written.
  const second = await save({ 1: "second" }, `${shared}\n1 6\n`, () => checkpoints.remove(first));
  await expect.poll(stored).toEqual(["second", "shared"]);
  expect(await checkpoints.faultIn(second)).toBeUndefined();
  const third = await save({ 0: "shared" }, "0 6\n");
  expect(checkpoints.diskOfEach([second, third])).toEqual([6 * 4096, 4 * 4096]);
  checkpoints.remove(second);
  await expect.poll(stored).toEqual(["shared"]);
});

test("a worker's list is not believed, and a file that code can still reach is not kept", async () => {
  const { session, checkpoints, save, stored } = newStore();
  const [secret, twin] = ["secret", "twin"].map((name) => join(session.path, name));
  writeFileSync(secret, "secret");
  await expect(save({}, "0 6\n", (folder) => symlinkSync(secret, join(folder, "0")))).rejects.toThrow(
    "ELOOP",
  );
  for (const list of ["0 9\n", "../../secret 6\n", `00000000-${"0".repeat(64)} 4\n`])
    await expect(save({ 0: "text" }, list)).rejects.toThrow("Something replaced");
  await expect(save({ 0: "x".repeat(90_000) }, "0 90000\n".repeat(3))).rejects.toThrow("Something replaced");
  const name = await save({ 0: "kept" }, "0 4\n", (folder) => linkSync(join(folder, "0"), twin));
  writeFileSync(twin, "gone");
  expect(await checkpoints.faultIn(name)).toBeUndefined();
  await expect.poll(stored).toEqual(["kept"]);
});
