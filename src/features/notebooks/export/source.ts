/** Reads from a session all that an export is made of. */
import { basename, dirname, join } from "node:path";
import { Refusal } from "../../../core/errors.ts";
import { sha256 } from "../../../core/ids.ts";
import type { Device, SessionRecord } from "../../../device/device.ts";
import type { HistoryRun, RunOutput } from "../../../device/history.ts";
import { noSuchSession } from "../../../device/missing.ts";
import type { Places } from "../setup/first-cell.ts";

const PAGE = 200;

export interface Source {
  record: SessionRecord;
  title: string;
  variable: string | undefined;
  places: Places;
  /** The paths that the workdir had in the session's ancestors, or on other devices. */
  earlierWorkdirs: string[];
  /** The folders of the interpreter and the toolchains. */
  programs: string[];
  /** Oldest first, without outputs, installs and undone runs. */
  runs: HistoryRun[];
  /** The files that runs made which `variable` has left out. */
  othersFiles: string[];
  packages: { name: string; version: string; language?: string | undefined }[];
  /** What the history says about runs that it lacks. */
  gaps: string[];
  /** Ask in the order of `runs`, since only one page's outputs are held at a time. */
  outputsOf(run: HistoryRun): Promise<RunOutput[]>;
}

export async function readSource(device: Device, sessionId: string, variable?: string): Promise<Source> {
  const pages = await pagesOf(device, sessionId, variable);
  const runs = pages
    .flatMap((page) => page.runs)
    .filter(({ fate, language }) => fate !== "undone" && language !== "install")
    .reverse();
  if (runs.length === 0) {
    throw new Refusal(
      "not_found",
      variable ? `No run in the session made ${variable}.` : "The session has no runs to export.",
      variable ? "session_inspect lists the variables." : "Run some code in it first.",
    );
  }
  const all = (variable ? await pagesOf(device, sessionId) : pages).flatMap((page) => page.runs);
  // A session whose sandbox cannot start here can still be exported, with what its record says.
  const started = await device.startSession(sessionId).catch(() => undefined);
  const details = await device.inspectSession(sessionId).catch(() => undefined);
  const record = await device.readSession(sessionId);
  const workdir = started?.workdir ?? (await device.sessionStatus(sessionId))?.workdir;
  if (!record || !workdir) throw noSuchSession(sessionId);
  const { read, write } = started?.grants ?? record.grants;
  const installed = all
    .filter(({ fate }) => fate !== "undone")
    .reverse()
    .flatMap(({ installed = [], code }) =>
      installed.map((one) => ({ ...one, language: code.startsWith("npm") ? "node" : "python3" })),
    );
  const kept = new Set(runs.map(({ run_id }) => run_id));
  return {
    record,
    title: record.name ?? sessionId,
    variable,
    places: {
      scratch: `/tmp/sessionwell-${sha256(sessionId).slice(0, 8)}`,
      project: record.project,
      workdir,
      hasView: record.hasView === true && record.project !== null,
      session: workdir,
      home: record.userHome,
      granted: [...new Set([...read, ...write])].filter((path) => path !== "/" && path !== record.project),
      private: record.privateFolders,
      python: record.interpreter.version.split(".").slice(0, 2).join("."),
    },
    earlierWorkdirs: [
      ...(record.workdirs ?? []),
      ...record.ancestors.map((id) => join(dirname(dirname(workdir)), id, basename(workdir))),
    ],
    programs: [...record.interpreter.prefixes, ...(started?.programFolders ?? [])],
    runs,
    othersFiles: all.flatMap(({ run_id, files = [] }) => (kept.has(run_id) ? [] : files)),
    packages: details?.packages ?? [...new Map(installed.map((one) => [one.name, one])).values()],
    gaps: [...new Set(pages.flatMap(({ note }) => note ?? []))],
    outputsOf: outputReader(device, sessionId, variable, pages),
  };
}

interface Page {
  cursor: string | undefined;
  runs: HistoryRun[];
  note: string | undefined;
}

async function pagesOf(device: Device, sessionId: string, variable?: string): Promise<Page[]> {
  const pages: Page[] = [];
  let cursor: string | undefined;
  do {
    const { runs, next, note } = await device.readHistory(sessionId, {
      variable,
      cursor,
      most: PAGE,
      withOutputs: false,
    });
    pages.push({ cursor, runs, note });
    cursor = next;
  } while (cursor);
  return pages;
}

/** The history gives the newest first and an export needs the oldest, so each page is read again from its cursor. */
function outputReader(device: Device, sessionId: string, variable: string | undefined, pages: Page[]) {
  const pageOf = new Map(pages.flatMap((page) => page.runs.map(({ run_id }) => [run_id, page] as const)));
  let held = { page: undefined as Page | undefined, outputs: new Map<string, RunOutput[]>() };
  return async ({ run_id }: HistoryRun): Promise<RunOutput[]> => {
    const page = pageOf.get(run_id);
    if (page && page !== held.page) {
      held = { page, outputs: new Map() };
      let { cursor } = page;
      do {
        const read = await device.readHistory(sessionId, { variable, cursor, most: PAGE, withOutputs: true });
        for (const run of read.runs) held.outputs.set(run.run_id, run.outputs ?? []);
        cursor = read.next;
      } while (cursor && !held.outputs.has(page.runs.at(-1)?.run_id ?? ""));
    }
    // A display without data is a placeholder, or was cleared.
    return (held.outputs.get(run_id) ?? []).filter(
      (one) => !("data" in one) || Object.keys(one.data).length > 0,
    );
  };
}
