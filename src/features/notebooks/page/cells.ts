/** Reads a session's history as the page's notebook shows it. */
import type { Call } from "../../../core/call.ts";
import { sessionOfRun } from "../../../core/ids.ts";
import type { Device } from "../../../device/device.ts";
import type { HistoryPage, HistoryRun } from "../../../device/history.ts";
import type { Sessions } from "../../sessions/sessions.ts";
import { undoPointsOf } from "../../sessions/undoable.ts";
import { CELLS_ON_A_PAGE, type Cell, type CellPage } from "./shapes.ts";

export async function readCells(
  device: Device,
  sessions: Sessions,
  call: Call,
  {
    session_id,
    query,
    before,
  }: { session_id: string; query?: string | undefined; before?: number | undefined },
): Promise<CellPage> {
  const session = await sessions.use(call, session_id);
  const read = (cursor: number | string | undefined, text?: string) =>
    device.readHistory(session_id, {
      text,
      cursor: cursor?.toString(),
      most: CELLS_ON_A_PAGE,
      withOutputs: false,
    });
  const latest = await withWholeQueue(read);
  const places = (latest.runs[0]?.place ?? -1) + 1;
  const isLatest = before === undefined || before >= places;
  const page = isLatest && !query ? latest : await read(before, query);
  const after = isLatest || query ? [] : (await read(before + CELLS_ON_A_PAGE)).runs;
  const standing = [...after, ...page.runs]
    .filter(({ fate }) => fate !== "undone")
    .sort((a, b) => a.place - b.place);
  const holders = new Set(standing.flatMap(({ run_id }) => sessionOfRun(run_id) ?? []));
  const lists = [...holders].map((id) => undoPointsOf(device, sessions, call, session, id, false));
  const points = new Set((await Promise.all(lists)).flat());
  const unfinished = latest.runs.filter(({ state }) => state === "running");
  const running = unfinished.at(-1);

  function cellOf(run: HistoryRun): Cell {
    const { writes: _, by, ...shown } = run;
    // A search leaves out the runs between its matches.
    const stands = !query && run.fate !== "undone";
    const next = stands ? standing.find(({ place }) => place > run.place) : undefined;
    return {
      ...shown,
      by: by && { via: by.via, person: by.person },
      is_queued: run.state === "running" && run.run_id !== running?.run_id,
      is_last: stands && isLatest && !next,
      has_point: points.has(run.run_id),
      point_after: next && points.has(next.run_id) ? next.run_id : undefined,
    };
  }
  return {
    cells: page.runs.map(cellOf).reverse(),
    earlier: page.next === undefined ? undefined : Number(page.next),
    is_latest: isLatest,
    running: running && { run_id: running.run_id, number: running.number },
    queued: Math.max(0, unfinished.length - 1),
    note: page.note,
  };
}

/** The latest runs, back to one that ended in its turn. Runs take turns in order, so none before it is unfinished. */
async function withWholeQueue(
  read: (cursor: string | undefined) => Promise<HistoryPage>,
): Promise<HistoryPage> {
  const hadItsTurn = ({ state, verdict, duration_ms }: HistoryRun) =>
    state === "finished" && (verdict !== "CANCELLED" || duration_ms !== 0);
  let page = await read(undefined);
  while (page.next && !page.runs.some(hadItsTurn)) {
    const more = await read(page.next);
    page = { ...more, runs: [...page.runs, ...more.runs], note: page.note ?? more.note };
  }
  return page;
}
