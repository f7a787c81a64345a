import { createWriteStream, existsSync, statSync } from "node:fs";
import { link, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { type Call, confinedTo } from "../../core/call.ts";
import { errnoOf, Refusal } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { quote, sentences, shellWord } from "../../core/text.ts";
import type { Parsed, Returned } from "../../core/tool.ts";
import type { Device } from "../../device/device.ts";
import type { Sessions } from "../sessions/sessions.ts";
import { inTempFolder } from "./export/temp-folder.ts";
import type { exportedToFile, exportedToWorkdir, exportInput, exportToFileInput } from "./tools.ts";

declare module "../../core/tool.ts" {
  interface Services {
    notebooks: Notebooks;
  }
}

export class Notebooks {
  constructor(
    private readonly sessions: Sessions,
    private readonly device: Device,
    private readonly settings: Pick<Settings, "team">,
  ) {}

  /** The export's text comes in pieces, so that no long history is held whole. Nothing is written. */
  async open(call: Call, input: { session_id: string; path: string; variable?: string | undefined }) {
    const { workspace_id } = await this.sessions.use(call, input.session_id);
    const { exportOf } = await import("./export/exporter.ts");
    return { workspace_id, ...(await exportOf(this.device, input.session_id, input.path, input.variable)) };
  }

  async exportToWorkdir(
    call: Call,
    input: Parsed<typeof exportInput>,
  ): Promise<Returned<typeof exportedToWorkdir>> {
    const { session_id, path, overwrite } = input;
    const { workspace_id, text, summary } = await this.open(call, input);
    const existing = await this.device.readFile(session_id, path, 0, 0).catch((error: unknown) => {
      if (error instanceof Refusal && error.code === "not_found") return undefined;
      throw error;
    });
    if (existing && !overwrite) throw exists(path, "pass overwrite");
    await call.willChange(workspace_id, session_id, path);
    return inTempFolder(async (folder) => {
      // A copy goes in pieces, where a write would be one message of the whole size.
      const hostPath = join(folder, "export");
      await pipeline(text, createWriteStream(hostPath));
      const request = { direction: "in" as const, workdirPath: path, hostPath, force: overwrite };
      const { destination, bytes, note } = await this.device.copyFiles(session_id, request, call);
      // An apply would print the whole file, and leave out one that git ignores.
      const command = `sessionwell cp ${shellWord(`${session_id}:${destination}`)} .`;
      const copy_command = this.settings.team ? undefined : command;
      return {
        path: destination,
        size: bytes,
        ...summary,
        copy_command,
        note: sentences(summary.note, note),
      };
    });
  }

  async exportToFile(
    call: Call,
    input: Parsed<typeof exportToFileInput>,
  ): Promise<Returned<typeof exportedToFile>> {
    const { session_id, path, force } = input;
    const existing = statSync(path, { throwIfNoEntry: false });
    if (!existsSync(dirname(path)) || existing?.isFile() === false)
      throw new Refusal(
        "validation",
        `${quote(path)} cannot be written as a file.`,
        "Name a file in a folder that exists.",
      );
    if (existing && !force) throw exists(path, "pass --force");
    if (input.check && !(await this.device.confinesCode())) {
      throw new Refusal(
        "dependency_missing",
        "A check runs the cells again with no write or network access, which takes a sandbox, and here there is none.",
        "Export without --check, or see `sessionwell doctor` for how to get a sandbox.",
      );
    }
    const { workspace_id, text, summary, runnable } = await this.open(call, input);
    await call.willChange(workspace_id, session_id, basename(path));
    await writeWhole(path, text, force, call.cancelled);
    const written = { path, size: statSync(path).size, ...summary };
    if (!input.check) return written;
    const { check } = await import("./export/check.ts");
    const { differences } = await check(
      confinedTo(call, workspace_id),
      this.sessions,
      this.device,
      runnable,
      /\.py$/i.test(path),
    );
    return { ok: differences.length === 0, ...written, differences };
  }
}

/** The file appears whole or not at all, and without `force` it replaces none that has appeared meanwhile. */
async function writeWhole(path: string, text: AsyncIterable<string>, force: boolean, signal: AbortSignal) {
  const draft = join(dirname(path), `.sessionwell-${newToken()}`);
  try {
    await pipeline(text, createWriteStream(draft, { flags: "wx" }), { signal });
    if (force) return await rename(draft, path);
    await link(draft, path).catch((error: unknown) => {
      if (errnoOf(error) === "EEXIST") throw exists(path, "pass --force");
      // Some file systems have no hard links.
      return rename(draft, path);
    });
  } catch (error) {
    if (signal.aborted) throw new Refusal("conflict", "The export was cancelled.", "Nothing was written.");
    if (!["EACCES", "EPERM", "EROFS", "ENOSPC", "ENOTDIR"].includes(errnoOf(error) ?? "")) throw error;
    throw new Refusal(
      "permission_denied",
      `${quote(path)} cannot be written (${errnoOf(error)}).`,
      "Choose another folder.",
    );
  } finally {
    await rm(draft, { force: true }).catch(() => {});
  }
}

function exists(path: string, otherwise: string): Refusal {
  return new Refusal("conflict", `${quote(path)} exists.`, `Choose another name, or ${otherwise}.`);
}
