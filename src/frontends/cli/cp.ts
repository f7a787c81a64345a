import { isAbsolute } from "node:path";
import type { Settings } from "../../core/settings/settings.ts";
import { counted, formatBytes } from "../../core/text.ts";
import type { CopyResult } from "../../device/copying.ts";
import { copyFiles } from "../../features/sessions/command-tools.ts";
import { type JsonOption, printable, printRemarks, UsageError, withProgress } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

// As with scp, a colon after a slash is part of a file's name.
const IN_SESSION = /^([^/:]+):(.*)$/s;

export async function cp(
  settings: Settings,
  source: string,
  destination: string,
  options: JsonOption & { force?: boolean },
): Promise<void> {
  const [from, to] = [IN_SESSION.exec(source), IN_SESSION.exec(destination)];
  const [, session, workdir_path] = from ?? to ?? [];
  const here = from ? destination : source;
  if (!session || !here || (from && to)) {
    throw new UsageError(
      "Give one SESSION:PATH and one path on this machine. Put ./ before a file name that has a colon.",
    );
  }
  const client = await ToolClient.open(settings);
  const input = {
    session_id: await client.sessionIdOf(session),
    direction: from ? "out" : "in",
    workdir_path,
    // The path is not resolved, since a final `/` or `/.` has a meaning.
    host_path: isAbsolute(here) ? here : `${process.cwd()}/${here}`,
    force: options.force,
  };
  const interrupt = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => interrupt.abort());
  const copied = await withProgress((progress) =>
    client.ask<CopyResult>(copyFiles, input, progress, interrupt.signal),
  );
  if (options.json) return console.log(JSON.stringify(copied));
  printRemarks(remarksOn(copied));
  const links = copied.links > 0 ? ` and ${counted(copied.links, "link")}` : "";
  const place = `${from ? "" : `${session}:`}${copied.destination}`;
  console.log(
    printable(`Copied ${counted(copied.files, "file")} (${formatBytes(copied.bytes)})${links} to ${place}`),
  );
}

function remarksOn({ skipped, changed, note }: CopyResult): string[] {
  return [
    ...skipped.map(({ path, reason }) => `Skipped ${path}: ${reason}.`),
    ...changed.map((path) => `${path} was written to meanwhile. Copy it again once it is complete.`),
    ...(note ? [note] : []),
  ];
}
