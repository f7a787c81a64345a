import { join } from "node:path";
import type { Settings } from "../../core/settings/settings.ts";
import { counted } from "../../core/text.ts";
import { moveDatabase } from "../../features/storage/move-database.ts";
import { placeOf } from "../../infra/db/url.ts";
import { DATABASE_FILE } from "../../infra/home/home.ts";
import { type JsonOption, printResult, UsageError, withProgress } from "./terminal.ts";

export async function move({ home, databaseUrl }: Settings, options: JsonOption): Promise<void> {
  if (!databaseUrl)
    throw new UsageError("Set SESSIONWELL_DATABASE_URL to the empty PostgreSQL database to move into.");
  const tables = await withProgress((progress) => moveDatabase(home, databaseUrl, progress));
  const rows = Object.values(tables).reduce((sum, count) => sum + count, 0);
  const [database, old_file] = [placeOf(databaseUrl), join(home, DATABASE_FILE)];
  const said = [
    `Moved ${counted(rows, "row")} of ${counted(Object.keys(tables).length, "table")} to ${database}.`,
    "From now on, every command and server of this home needs SESSIONWELL_DATABASE_URL.",
    `${old_file} is no longer used. Delete it once you are content.`,
  ];
  printResult(options, { database, rows, tables, old_file }, said.join("\n"));
}
