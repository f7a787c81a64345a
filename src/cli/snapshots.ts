import { existsSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { Refusal } from "../core/errors.ts";
import type { Settings } from "../core/settings.ts";
import { counted, formatBytes } from "../core/text.ts";
import type { Result, Returned, Tool } from "../core/tool.ts";
import type { listed, restored, saved } from "../snapshots/shapes.ts";
import { collectGarbage, exportSnapshot, importSnapshot, sessionSnapshot } from "../snapshots/tools.ts";
import { ago, EXIT, type JsonOption, printable, table, withProgress } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

type Saved = Returned<typeof saved>;

/** Each of these commands makes one call and says what came of it. */
async function perform<T>(
  client: ToolClient,
  tool: Tool,
  input: Result,
  options: JsonOption,
  describe: (result: T) => string[],
): Promise<T> {
  const result = await withProgress((progress) => client.ask<T>(tool, input, progress));
  console.log(options.json ? JSON.stringify(result) : printable(describe(result).join("\n")));
  return result;
}

export async function save(
  settings: Settings,
  session: string,
  options: JsonOption & { label?: string },
): Promise<void> {
  const client = await ToolClient.open(settings);
  const input = { session_id: await client.sessionIdOf(session), label: options.label };
  await perform(client, sessionSnapshot, input, options, (result: Saved) => describeSaved("Saved", result));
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
  const rows = snapshots.map((snapshot) => [
    snapshot.snapshot_id,
    snapshot.session_id ?? "(imported)",
    snapshot.session_name ?? "",
    String(snapshot.files),
    String(snapshot.variable_count),
    formatBytes(snapshot.bytes),
    ago(snapshot.created_at),
    snapshot.label ?? "",
  ]);
  const header = ["SNAPSHOT", "SESSION", "NAME", "FILES", "VARIABLES", "SIZE", "SAVED", "LABEL"];
  await perform(
    client,
    sessionSnapshot,
    { ...input, page_size: 1 },
    {},
    ({ stored_bytes, quota_bytes }: Usage) => {
      if (options.json) return [JSON.stringify({ ok: true, snapshots, stored_bytes, quota_bytes })];
      if (rows.length === 0) return ["No snapshots. Save one with: sessionwell snapshot save SESSION"];
      return [table(header, rows), describeUsage({ stored_bytes, quota_bytes })];
    },
  );
}

export async function restore(
  settings: Settings,
  snapshot_id: string,
  options: JsonOption & { replace?: boolean; session?: string },
): Promise<void> {
  const client = await ToolClient.open(settings);
  const session_id = options.session && (await client.sessionIdOf(options.session));
  await perform(
    client,
    sessionSnapshot,
    { action: "restore", snapshot_id, session_id, replace: options.replace },
    options,
    (result: Returned<typeof restored>) => [
      `${result.replaced ? "Rolled back" : "Started"} ${result.session_id} with ${counted(result.restored_files, "file")} and ${counted(result.variables.length, "variable")}.`,
      ...describeSkipped(result),
    ],
  );
}

export async function remove(settings: Settings, snapshotIds: string[], options: JsonOption): Promise<void> {
  const client = await ToolClient.open(settings);
  for (const snapshot_id of snapshotIds) {
    const { deleted } = await perform(
      client,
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

export async function exportTo(
  settings: Settings,
  snapshot_id: string,
  file: string | undefined,
  options: JsonOption & { force?: boolean },
): Promise<void> {
  const path = resolve(file ?? `${snapshot_id}.tar`);
  const existing = statSync(path, { throwIfNoEntry: false });
  if (!existsSync(dirname(path)) || (existing && !existing.isFile())) {
    throw new Refusal(
      "validation",
      `${path} cannot be written as a file.`,
      "Name a file in a folder that exists.",
    );
  }
  if (existing && !options.force)
    throw new Refusal("conflict", `${path} exists.`, "Choose another name, or pass --force.");
  await perform(
    await ToolClient.open(settings),
    exportSnapshot,
    { snapshot_id, path },
    options,
    ({ bytes }: { bytes: number }) => [`Wrote ${path} (${formatBytes(bytes)}).`],
  );
}

export async function importFrom(settings: Settings, file: string, options: JsonOption): Promise<void> {
  await perform(
    await ToolClient.open(settings),
    importSnapshot,
    { path: resolve(file) },
    options,
    (result: Saved) => [
      ...describeSaved("Imported", result),
      `Start a session from it with: sessionwell snapshot restore ${result.snapshot_id}`,
    ],
  );
}

export async function gc(settings: Settings, options: JsonOption): Promise<void> {
  await perform(
    await ToolClient.open(settings),
    collectGarbage,
    {},
    options,
    (result: Usage & { freed_bytes: number }) => [
      `Freed ${formatBytes(result.freed_bytes)}. ${describeUsage(result)}`,
    ],
  );
}

type Usage = Pick<Returned<typeof listed>, "stored_bytes" | "quota_bytes">;

function describeUsage({ stored_bytes, quota_bytes }: Usage): string {
  return `Snapshots use ${formatBytes(stored_bytes)} of ${formatBytes(quota_bytes)}.`;
}

function describeSaved(verb: string, result: Saved): string[] {
  const contents = `${counted(result.files, "file")} and ${counted(result.variables.length, "variable")}`;
  return [
    `${verb} ${result.snapshot_id}: ${contents}, ${formatBytes(result.bytes)}, of which ${formatBytes(result.added_bytes)} new.`,
    ...result.skipped_files.map(({ path, reason }) => `Skipped the file ${path}: ${reason}`),
    ...describeSkipped(result),
  ];
}

function describeSkipped({ skipped_variables, note }: Pick<Saved, "skipped_variables" | "note">): string[] {
  return [
    ...skipped_variables.map(({ name, reason }) => `Skipped ${name}: ${reason}`),
    ...(note ? [note] : []),
  ];
}
