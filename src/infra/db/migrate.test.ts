import { join } from "node:path";
import { sql } from "kysely";
import { expect, onTestFinished, test } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { migrate } from "./migrate.ts";
import { openSqlite } from "./sqlite.ts";

const FIRST = ["create table notes (body text)", "insert into notes values ('kept')"];
const SECOND = ["alter table notes add column tag text"];

async function atFirstVersion() {
  const db = await openSqlite(join(scratchFolder(), "test.db"));
  onTestFinished(() => db.destroy());
  await migrate(db, [FIRST]);
  return {
    db,
    notes: async () => (await sql`select * from notes`.execute(db)).rows.map((row) => ({ ...row })),
  };
}

test("only the missing migrations run", async () => {
  const { db, notes } = await atFirstVersion();
  await migrate(db, [FIRST, SECOND]);
  await migrate(db, [FIRST, SECOND]);
  expect(await notes()).toEqual([{ body: "kept", tag: null }]);
});

test("a migration that fails leaves no trace", async () => {
  const { db, notes } = await atFirstVersion();
  await expect(migrate(db, [FIRST, [...SECOND, "nonsense"]])).rejects.toThrow(/nonsense/);
  expect(await notes()).toEqual([{ body: "kept" }]);
});

test("a newer database is refused", async () => {
  const { db } = await atFirstVersion();
  await migrate(db, [FIRST, SECOND]);
  await expect(migrate(db, [FIRST])).rejects.toThrow(/format version 2.*up to 1/);
});
