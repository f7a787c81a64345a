import { resolve } from "node:path";
import type { Settings } from "../../core/settings/settings.ts";
import { counted, formatBytes } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import { type exportedToFile, exportNotebook } from "../../features/notebooks/tools.ts";
import { EXIT, type JsonOption, printable, printRemarks, withProgress } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

type Exported = Returned<typeof exportedToFile>;

export async function exportTo(
  settings: Settings,
  session: string,
  file: string,
  { json, ...options }: JsonOption & { variable?: string; check?: boolean; force?: boolean },
): Promise<void> {
  const client = await ToolClient.open(settings);
  const input = { session_id: await client.sessionIdOf(session), path: resolve(file), ...options };
  const interrupt = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => interrupt.abort());
  const result = await withProgress((progress) =>
    client.ask<Exported>(exportNotebook, input, progress, interrupt.signal),
  );
  if (!result.ok) process.exitCode = EXIT.failure;
  if (json) return console.log(JSON.stringify(result));
  printRemarks(result.note ? [result.note] : []);
  console.log(printable(describe(result).join("\n")));
}

function describe({ path, size, cells, not_run, differences }: Exported): string[] {
  const asText = not_run > 0 ? `, and ${counted(not_run, "run")} as text` : "";
  const wrote = `Wrote ${path} (${formatBytes(size)}): ${counted(cells, "cell")}${asText}.`;
  if (!differences) return [wrote];
  if (differences.length === 0)
    return [wrote, "Checked in a fresh sandbox: every cell gave the same result."];
  return [
    wrote,
    ...differences.flatMap(({ number, run_id, what, was, now }) => [
      `Run ${number} (${run_id}) differs in its ${what}:`,
      `  in the session: ${was}`,
      `  in the export:  ${now}`,
    ]),
    `Checked in a fresh sandbox: ${differences.length} of ${counted(cells, "cell")} gave another result.`,
  ];
}
