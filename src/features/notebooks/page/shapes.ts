import type { HistoryRun } from "../../../device/history.ts";
import type { Skipped } from "../../../device/runs.ts";
import type { Variable } from "../../../device/sessions.ts";
import type { Shown } from "../export/shown-forms.ts";

export const CELLS_ON_A_PAGE = 20;

export type Cell = Omit<HistoryRun, "by" | "writes"> & {
  by: { via: "mcp" | "command" | "page"; person: string | undefined } | undefined;
  is_queued: boolean;
  /** No run stands after it. */
  is_last: boolean;
  /** An undo point stands before it. */
  has_point: boolean;
  /** The next run that stands, if an undo point is before it: that point is the state after this run. */
  point_after: string | undefined;
};

export type CellPage = {
  /** Oldest first. */
  cells: Cell[];
  /** As `before`, this gives the page before. */
  earlier: number | undefined;
  is_latest: boolean;
  running: { run_id: string; number: number } | undefined;
  queued: number;
  note: string | undefined;
};

export type CellOutputs = {
  outputs: Shown[];
  /** Present when some are left out between `outputs` and these. */
  ending: Shown[] | undefined;
  outputs_dropped: boolean | undefined;
  /** The run has not ended, and its outputs cannot be read in order now. */
  is_withheld: boolean;
};

export type VariablePage = {
  variables: Variable[];
  matches: number;
  total: number;
  /** How many a worker has beyond those that it describes. */
  undescribed: number;
  lost: Skipped[];
  note: string | undefined;
};

export type NotebookFile = { text: string; note: string | undefined };
