import type { Settings } from "../../core/settings/settings.ts";
import { ago, counted, formatBytes } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import { KEPT_DAYS } from "../../device/changes.ts";
import type { previewed, Selection, StoredSession, tidied, usage } from "../../features/storage/tools.ts";
import { diskUsage, previewTidying, tidy } from "../../features/storage/tools.ts";
import { momentOf } from "../../features/watch/rows/selection.ts";
import { Clock } from "../../infra/home/clock.ts";
import { describeUsage } from "./snapshots.ts";
import { confirm, EXIT, type JsonOption, printable, table, UsageError, withProgress } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

type Usage = Returned<typeof usage>;
type Preview = Returned<typeof previewed>;

export async function gc(
  settings: Settings,
  options: JsonOption & { olderThan?: string; yes?: boolean; dryRun?: boolean },
): Promise<void> {
  const before = options.olderThan === undefined ? undefined : cutOffOf(options.olderThan, settings);
  const client = await ToolClient.open(settings);
  const describeTidied = (result: Returned<typeof tidied>) => [
    ...describeRemoved(result),
    ...describeGrace(settings),
  ];
  if (!before && !options.dryRun) return void (await client.perform(tidy, {}, options, describeTidied));
  const [used, preview] = await withProgress(async (progress) => {
    progress("Measuring");
    return [
      options.dryRun ? await client.ask<Usage>(diskUsage, {}) : undefined,
      await client.ask<Preview>(previewTidying, { before }),
    ] as const;
  });
  const { would_remove } = preview;
  const what = summaryOf(would_remove);
  if (!options.json) {
    const blocks = [...(used ? describeDisk(client, used) : []), ...describePreview(client, preview)];
    if (used && settings.databaseUrl) blocks.push("The records in PostgreSQL are not in these figures.");
    if (used && settings.cluster)
      blocks.push(
        'Sessions count as of their last checkpoint, and "other" is what waits in S3 to be reclaimed.',
      );
    for (const block of blocks) console.log(`${printable(block)}\n`);
  }
  if (
    !options.dryRun &&
    (!what ||
      options.yes ||
      (await confirm(`Remove ${what}? Snapshots are kept, and private changes for ${KEPT_DAYS} days.`)))
  ) {
    const session_ids = would_remove.sessions.map((session) => session.session_id);
    const handoff_ids = would_remove.handoffs.map((handoff) => handoff.handoff_id);
    return void (await client.perform(tidy, { before, session_ids, handoff_ids }, options, describeTidied));
  }
  const next = before
    ? what && ` With --yes${options.dryRun ? " and no --dry-run" : ""}, ${what} would be.`
    : " To remove what has been idle for a month: sessionwell gc --older-than 30d";
  const outcome = { ...used, ...preview, ok: Boolean(options.dryRun), freed_bytes: 0 };
  console.log(options.json ? JSON.stringify(outcome) : `Nothing was removed.${next}`);
  if (!options.dryRun) process.exitCode = EXIT.failure;
}

function describeDisk(client: ToolClient, { kinds, total_bytes, sessions }: Usage): string[] {
  const rows = Object.entries({ ...kinds, total: total_bytes }).map(([kind, bytes]) => [
    kind.replace("_", " "),
    formatBytes(bytes),
  ]);
  return [table(["KIND", "SIZE"], rows), ...(sessions.length > 0 ? [sessionTable(client, sessions)] : [])];
}

function describePreview(
  client: ToolClient,
  { would_remove: { sessions, handoffs, leftovers }, spared }: Preview,
): string[] {
  const handoffCells = (one: Selection["handoffs"][number]) => [
    one.handoff_id,
    one.state,
    ago(one.created_at),
    one.summary_title ?? "",
  ];
  const leftoverRows = leftovers.map(({ path, bytes }) => [path, formatBytes(bytes)]);
  const [first, ...rest] = [
    ...(sessions.length > 0 ? [sessionTable(client, sessions)] : []),
    ...(handoffs.length > 0
      ? [client.table(["HANDOFF", "STATE", "WRITTEN", "TITLE"], handoffs, handoffCells)]
      : []),
    ...(leftovers.length > 0 ? [table(["LEFTOVER", "SIZE"], leftoverRows)] : []),
  ];
  const kept = spared.map(({ session_id, reason }) => `${session_id} stays: ${reason}.`);
  return [...(first ? [`To remove:\n${first}`] : []), ...rest, ...(kept.length > 0 ? [kept.join("\n")] : [])];
}

function sessionTable(client: ToolClient, sessions: StoredSession[]): string {
  const header = ["SESSION", "NAME", "STATE", "LAST USED", "FILES", "CHECKPOINTS", "OUTPUT", "TOTAL"];
  return client.table(header, sessions, (session) => [
    session.session_id,
    session.throw_away ? "(throw-away)" : (session.name ?? ""),
    session.state,
    ago(session.last_used_at),
    ...[session.session_files, session.checkpoints, session.run_output, session.bytes].map(formatBytes),
  ]);
}

function describeGrace({ cluster }: Settings): string[] {
  if (!cluster) return [];
  return [
    `What was deleted or replaced in the last ${counted(cluster.graceSeconds, "second")} stays in S3 until that time has passed.`,
  ];
}

function describeRemoved(result: Returned<typeof tidied>): string[] {
  const what = summaryOf(result.removed);
  return [
    ...result.skipped.map(
      (id) =>
        `Skipped ${id}: it was used or removed after the preview, or its private changes could not be kept.`,
    ),
    ...result.removed.sessions.flatMap(({ session_id, note }) => (note ? [`${session_id}: ${note}`] : [])),
    ...(what ? [`Removed ${what}.`] : []),
    `Freed ${formatBytes(result.freed_bytes)}. ${describeUsage(result)}`,
  ];
}

function summaryOf({ sessions, handoffs, conversations, leftovers }: Selection): string {
  const counts = {
    session: sessions.length,
    handoff: handoffs.length,
    conversation: conversations,
    "leftover folder": leftovers.length,
  };
  const parts = Object.entries(counts).flatMap(([noun, count]) => (count > 0 ? [counted(count, noun)] : []));
  return new Intl.ListFormat("en-GB").format(parts);
}

/** The time before which things count as old. It is never later than now, so what is used after a preview is newer. */
export function cutOffOf(age: string, { home }: Settings): string {
  new Clock(home).requireSteady();
  // Whoever means six months would lose all that has been idle for six minutes.
  if (/^[\d.]+ ?m$/i.test(age))
    throw new UsageError(`--older-than ${age} could mean minutes or months. Use h, d or w, as in 30d.`);
  try {
    return new Date(Math.min(Date.now(), momentOf("--older-than", age))).toISOString();
  } catch {
    throw new UsageError("--older-than takes an age such as 30d, or a date.");
  }
}
