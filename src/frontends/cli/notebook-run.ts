import { readFileSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, relative, resolve } from "node:path";
import { attempt, messageOf, Refusal } from "../../core/errors.ts";
import { isWithin } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { counted, quote, shellWord, shorten } from "../../core/text.ts";
import { inTempFolder } from "../../features/notebooks/export/temp-folder.ts";
import { gatherNeighbours } from "../../features/notebooks/run/neighbours.ts";
import { type Notebook, readNotebook, requireReadableSize } from "../../features/notebooks/run/reader.ts";
import { copyFiles } from "../../features/sessions/command-tools.ts";
import { executeCode, runCancel } from "../../features/sessions/run-tools.ts";
import { sessionStart, sessionStop } from "../../features/sessions/tools.ts";
import { awaitEnd, type RunResult, remarksOn, showOutput } from "./exec.ts";
import { EXIT, type JsonOption, printable, printRemarks, UsageError, withProgress } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

interface RunOptions extends JsonOption {
  name?: string;
  timeout?: string;
  workspace?: string;
}

const NAME_CHARACTERS = 150;

export async function run(settings: Settings, file: string, options: RunOptions): Promise<void> {
  const { json, timeout = "0" } = options;
  if (!(Number(timeout) >= 0)) throw new UsageError("--timeout takes a number of seconds.");
  const notebook = open(file);
  const client = await ToolClient.open(settings);
  const name = options.name ?? (await freeName(client, file));
  const folder = realpathSync(dirname(resolve(file)));
  // In a cluster the session's project is a device's, and not this machine's.
  const project =
    !settings.cluster && settings.project && isWithin(folder, settings.project)
      ? settings.project
      : undefined;
  const { session_id } = await client.ask<{ session_id: string }>(sessionStart, {
    project_files: project !== undefined,
    language: notebook.language,
    name,
    workspace_id: await client.workspaceIdOf(options.workspace),
  });
  // The first Ctrl-C interrupts the cell and runs no further one. A second one leaves at once.
  const interrupt = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => interrupt.abort());

  async function runCode(code: string): Promise<RunResult> {
    const input = { session_id, code, timeout, background: true };
    const { run_id } = await client.ask<RunResult>(executeCode, input);
    const cancel = () => void client.ask(runCancel, { run_id }).catch(() => {});
    if (interrupt.signal.aborted) cancel();
    interrupt.signal.addEventListener("abort", cancel);
    const ended = await (json ? awaitEnd : showOutput)(client, run_id);
    interrupt.signal.removeEventListener("abort", cancel);
    if (!json) printRemarks(remarksOn(ended));
    return ended;
  }

  try {
    const start = project
      ? relative(project, folder)
      : await bringNeighbours(client, session_id, settings, folder, notebook, interrupt.signal);
    if (start) await runCode(CHANGE_FOLDER[notebook.language](start));
  } catch (error) {
    await client.ask(sessionStop, { session_id });
    throw error;
  }
  let ran = 0;
  let failed: (RunResult & { cell: number; first_line: string }) | undefined;
  for (const { position, code, mayFail } of notebook.cells) {
    if (interrupt.signal.aborted) break;
    const ended = await runCode(code).catch((error: unknown) => {
      if (!(error instanceof Refusal)) throw error;
      throw new Refusal(
        error.code,
        `Cell ${position} did not run in ${session_id}: ${error.message}`,
        error.remedy,
      );
    });
    if (!ended.ok && !(mayFail && ended.verdict === "RTE")) {
      failed = { ...ended, cell: position, first_line: shorten(code.trim().split("\n")[0] ?? "", 80) };
      break;
    }
    ran++;
  }
  const { cells, skipped } = notebook;
  const ok = ran === cells.length;
  if (!ok) process.exitCode = EXIT.failure;
  if (json)
    return console.log(JSON.stringify({ ok, session_id, name, cells: cells.length, ran, skipped, failed }));
  if (!ok)
    printRemarks([
      failed ? `Stopped at cell ${failed.cell} (${failed.verdict}): ${failed.first_line}` : "Cancelled.",
    ]);
  const others = skipped > 0 ? `, and skipped ${skipped} by their tag` : "";
  console.log(
    printable(
      `Ran ${ran} of ${counted(cells.length, "code cell")}${others}. The session ${session_id} stays. ` +
        `Go on in it with: sessionwell exec -s ${shellWord(name)}`,
    ),
  );
}

const inNode = (folder: string) => `process.chdir(${JSON.stringify(folder)})`;
const CHANGE_FOLDER = {
  python3: (folder: string) => `__import__("os").chdir(${JSON.stringify(folder)})`,
  bash: (folder: string) => `cd ./${shellWord(folder)}`,
  node: inNode,
  typescript: inNode,
};

function open(file: string): Notebook {
  const stats = attempt(() => statSync(file));
  if (!stats?.isFile())
    throw new Refusal("not_found", `There is no file ${quote(file)}.`, "Name an .ipynb file.");
  requireReadableSize(file, stats.size);
  let bytes: Buffer;
  try {
    bytes = readFileSync(file);
  } catch (error) {
    throw new Refusal(
      "permission_denied",
      `${quote(file)} cannot be read: ${messageOf(error)}`,
      "Check its permissions.",
    );
  }
  return readNotebook(file, bytes);
}

/** A second run of one notebook must not make the first one's name ambiguous. */
async function freeName(client: ToolClient, file: string): Promise<string> {
  const stem =
    basename(file, ".ipynb")
      .replaceAll(/\p{Cc}/gu, "")
      .trim()
      .slice(0, NAME_CHARACTERS) || "notebook";
  for (let count = 1; ; count++) {
    const name = count === 1 ? stem : `${stem}-${count}`;
    if ((await client.idsNamed(name)).length === 0) return name;
  }
}

/** Gives the folder of the workdir that stands for the notebook's own. */
function bringNeighbours(
  client: ToolClient,
  session_id: string,
  { project, home, agentHomes }: Settings,
  folder: string,
  notebook: Notebook,
  cancelled: AbortSignal,
): Promise<string> {
  return inTempFolder(async (staged) => {
    const { start, files, withheld } = gatherNeighbours(
      folder,
      notebook,
      { project, closed: [home, ...Object.values(agentHomes)] },
      staged,
    );
    printRemarks(
      withheld.map(
        (path) => `${path} was not copied in: it is a secret, hidden, unreadable, or a link that leads away.`,
      ),
    );
    const input = { session_id, direction: "in", workdir_path: "", host_path: `${staged}/.`, force: true };
    await withProgress((progress) => client.ask(copyFiles, input, progress, cancelled));
    if (files > 0)
      printRemarks([`Copied ${counted(files, "file")} from around the notebook into the session.`]);
    return start;
  });
}
