import type { Settings } from "../../core/settings/settings.ts";
import { ago, counted, formatBytes } from "../../core/text.ts";
import type { Result, Returned } from "../../core/tool.ts";
import { UNDO_HOURS } from "../../device/snapshot-device.ts";
import type { listed, restored, saved } from "../../features/snapshots/shapes.ts";
import { collectGarbage, sessionSnapshot } from "../../features/snapshots/tools.ts";
import { EXIT, type JsonOption, printRemarks } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

export type Saved = Returned<typeof saved>;

export async function save(
  settings: Settings,
  session: string,
  options: JsonOption & { label?: string },
): Promise<void> {
  const client = await ToolClient.open(settings);
  const input = { session_id: await client.sessionIdOf(session), label: options.label };
  await client.perform(sessionSnapshot, input, options, (result: Saved) => describeSaved("Saved", result));
}

export async function list(
  settings: Settings,
  session: string | undefined,
  options: JsonOption,
): Promise<void> {
  const client = await ToolClient.open(settings);
  const input = { action: "list", session_id: session && (await client.sessionIdOf(session)) };
  const snapshots = await client.allPages<Returned<typeof listed>["snapshots"][number]>(
    sessionSnapshot,
    input,
    "snapshots",
  );
  const cells = (snapshot: (typeof snapshots)[number]) => [
    snapshot.snapshot_id,
    snapshot.session_id ?? "(imported)",
    snapshot.session_name ?? "",
    String(snapshot.files),
    String(snapshot.variable_count),
    formatBytes(snapshot.bytes),
    ago(snapshot.created_at),
    snapshot.label ?? "",
  ];
  const header = ["SNAPSHOT", "SESSION", "NAME", "FILES", "VARIABLES", "SIZE", "SAVED", "LABEL"];
  await client.perform(
    sessionSnapshot,
    { ...input, page_size: 1 },
    {},
    ({ stored_bytes, quota_bytes, note }: Returned<typeof listed>) => {
      if (options.json) return [JSON.stringify({ ok: true, snapshots, stored_bytes, quota_bytes, note })];
      if (snapshots.length === 0)
        return [note ?? "No snapshots. Save one with: sessionwell snapshot save SESSION"];
      return [
        client.table(header, snapshots, cells),
        describeUsage({ stored_bytes, quota_bytes }),
        ...(note ? [note] : []),
      ];
    },
  );
}

export async function restore(
  settings: Settings,
  snapshot_id: string,
  options: JsonOption & { replace?: boolean; session?: string; name?: string },
): Promise<void> {
  const client = await ToolClient.open(settings);
  const session_id = options.session && (await client.sessionIdOf(options.session));
  await performRestore(
    client,
    { snapshot_id, session_id, replace: options.replace, name: options.name },
    options,
  );
}

/** `lead` is printed first, if the restore succeeds. */
export async function performRestore(
  client: ToolClient,
  input: Result,
  options: JsonOption,
  lead: string[] = [],
): Promise<void> {
  const { undo_snapshot_id } = await client.perform(
    sessionSnapshot,
    { action: "restore", ...input },
    options,
    (result: Returned<typeof restored>) => [
      ...lead,
      `${result.replaced ? `Rolled back ${result.session_id}` : `Started ${result.session_id}, named ${result.name},`} with ${counted(result.restored_files, "file")} and ${counted(result.variables.length, "variable")}.`,
      ...describeSkipped(result),
    ],
  );
  if (undo_snapshot_id && !options.json)
    printRemarks([
      `To undo this within ${UNDO_HOURS} hours: sessionwell snapshot restore ${undo_snapshot_id} --replace`,
    ]);
}

export async function remove(settings: Settings, snapshotIds: string[], options: JsonOption): Promise<void> {
  const client = await ToolClient.open(settings);
  for (const snapshot_id of snapshotIds) {
    const { deleted } = await client.perform(
      sessionSnapshot,
      { action: "delete", snapshot_id },
      options,
      (result: Result) => [
        result.deleted ? `Deleted ${snapshot_id}.` : `There is no snapshot ${snapshot_id}.`,
      ],
    );
    if (!deleted) process.exitCode = EXIT.failure;
  }
}

export async function gc(settings: Settings, options: JsonOption): Promise<void> {
  await (await ToolClient.open(settings)).perform(
    collectGarbage,
    {},
    options,
    (result: Usage & { freed_bytes: number }) => [
      `Freed ${formatBytes(result.freed_bytes)}. ${describeUsage(result)}`,
    ],
  );
}

type Usage = Pick<Returned<typeof listed>, "stored_bytes" | "quota_bytes">;

export function describeUsage({ stored_bytes, quota_bytes }: Usage): string {
  return `Snapshots use ${formatBytes(stored_bytes)} of ${formatBytes(quota_bytes)}.`;
}

export function describeSaved(verb: string, result: Saved): string[] {
  const contents = `${counted(result.files, "file")} and ${counted(result.variables.length, "variable")}`;
  return [
    `${verb} ${result.snapshot_id}: ${contents}, ${formatBytes(result.bytes)}. The store grew by ${formatBytes(result.added_bytes)}.`,
    ...describeSkipped(result),
  ];
}

function describeSkipped({
  skipped_files = [],
  skipped_variables,
  note,
}: Pick<Returned<typeof restored>, "skipped_files" | "skipped_variables" | "note">): string[] {
  return [
    ...skipped_files.map(({ path, reason }) => `Skipped the file ${path}: ${reason}`),
    ...skipped_variables.map(({ name, reason }) => `Skipped ${name}: ${reason}`),
    ...(note ? [note] : []),
  ];
}
