import { openApp } from "../../app.ts";
import { unlessDiskFull } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { momentOf } from "../../features/watch/rows/selection.ts";
import { checkRecords, describeDamage } from "../../infra/db/records/checks.ts";
import { type AuditFilter, auditEntries } from "../../team/access/audit-list.ts";
import { type JsonOption, printResult, table, UsageError } from "./terminal.ts";

const MOST_ENTRIES = 1_000_000; // @limit auditEntries

export async function audit(
  settings: Settings,
  options: JsonOption & AuditFilter & { limit: string },
): Promise<void> {
  const most = Number(options.limit);
  if (!Number.isInteger(most) || most < 1 || most > MOST_ENTRIES)
    throw new UsageError(`--limit takes a whole number from 1 to ${MOST_ENTRIES}.`);
  const filter = {
    ...options,
    since: timeOf("--since", options.since),
    until: timeOf("--until", options.until, "end"),
  };
  const { db } = await openApp(settings);
  const damaged = ((await unlessDiskFull(checkRecords(db, "audit"))) ?? []).map(describeDamage);
  const found = await auditEntries(db, filter, most + 1);
  const [entries, truncated] = [found.slice(0, most).reverse(), found.length > most];
  const rows = entries.map((one) => [
    one.at,
    one.user,
    one.action,
    one.subject,
    one.workspace_name,
    one.via,
    one.detail ?? "",
  ]);
  printResult(
    options,
    { entries, truncated, damaged: damaged.length > 0 ? damaged : undefined },
    rows.length === 0
      ? "No entries. The trail is kept once the home has a team."
      : table(["TIME", "USER", "ACTION", "SUBJECT", "WORKSPACE", "VIA", "DETAIL"], rows),
  );
  if (truncated && !options.json) console.error("There are earlier entries: raise --limit, or pass --until.");
}

function timeOf(option: string, text: string | undefined, edge?: "end"): string | undefined {
  try {
    return text && new Date(momentOf(option, text, edge)).toISOString();
  } catch {
    throw new UsageError(`${option} takes an age such as 7d, a date or a time.`);
  }
}
