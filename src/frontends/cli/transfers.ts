import { closeSync, existsSync, openSync, readSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { Refusal } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { counted, formatBytes } from "../../core/text.ts";
import { RECORD_FILE } from "../../features/handoffs/archive-reader.ts";
import { exportHandoff, importHandoff } from "../../features/handoffs/tools.ts";
import { exportSnapshot, importSnapshot } from "../../features/snapshots/tools.ts";
import { describeSaved, type Saved } from "./snapshots.ts";
import type { JsonOption } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

export async function exportTo(
  settings: Settings,
  id: string,
  file: string | undefined,
  options: JsonOption & { force?: boolean; withSecrets?: boolean },
): Promise<void> {
  const path = resolve(file ?? `${id}.tar`);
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
  const client = await ToolClient.open(settings);
  const describe = () => [`Wrote ${path} (${formatBytes(statSync(path).size)}).`];
  const target = { path, with_secrets: options.withSecrets ?? false };
  if (id.startsWith("hand_"))
    await client.perform(exportHandoff, { handoff_id: id, ...target }, options, describe);
  else await client.perform(exportSnapshot, { snapshot_id: id, ...target }, options, describe);
}

export async function importFrom(
  settings: Settings,
  file: string,
  options: JsonOption & { workspace?: string },
): Promise<void> {
  const client = await ToolClient.open(settings);
  const path = resolve(file);
  const input = { path, workspace_id: await client.workspaceIdOf(options.workspace) };
  if (holdsHandoff(path)) {
    await client.perform(
      importHandoff,
      input,
      options,
      (result: { sessions: number; resume_phrase: string }) => [
        `Imported a handoff with ${counted(result.sessions, "session")}. Paste this into a new chat:`,
        result.resume_phrase,
      ],
    );
    return;
  }
  await client.perform(importSnapshot, input, options, (result: Saved) => [
    ...describeSaved("Imported", result),
    `Start a session from it with: sessionwell snapshot restore ${result.snapshot_id}`,
  ]);
}

/** A tar file begins with the name of its first entry. */
function holdsHandoff(path: string): boolean {
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return false;
  const fd = openSync(path, "r");
  const name = Buffer.alloc(RECORD_FILE.length + 1);
  readSync(fd, name);
  closeSync(fd);
  return name.toString() === `${RECORD_FILE}\0`;
}
