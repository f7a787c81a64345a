/** The tools of the page's Notebook and Variables tabs. They give a person what would be too long for a model. */
import * as z from "zod";
import { defineTool, id } from "../../../core/tool.ts";
import { runId, sessionId } from "../../sessions/shapes.ts";
import type { CellOutputs, CellPage, NotebookFile, VariablePage } from "./shapes.ts";

const query = z.string().min(1).max(1000).optional();
const most = z.int().min(1).default(30);

/** These results are built from typed values and published nowhere, so their fields need no schema. */
function fieldsOf<T>() {
  return {} as { [Field in keyof T]: z.ZodType<T[Field]> };
}

const notebookCells = defineTool({
  name: "notebook_cells",
  title: "Read a session's cells",
  description: "Give a page of whole cells, with the session's queue and its undo points.",
  effect: { readOnly: true },
  input: { session_id: sessionId, query, before: z.int().min(0).optional() },
  output: fieldsOf<CellPage>(),
  run: ({ notebookViews, sessions }, call, input) =>
    sessions.withLoss(call, input.session_id, notebookViews.cells(call, input)),
});

const notebookOutputs = defineTool({
  name: "notebook_outputs",
  title: "Read a cell's outputs",
  description: "Give a run's outputs in order, each in the form that a browser shows.",
  effect: { readOnly: true },
  input: { session_id: sessionId, run_id: runId, most },
  output: fieldsOf<CellOutputs>(),
  run: ({ notebookViews }, call, input) => notebookViews.outputs(call, input),
});

const notebookDownload = defineTool({
  name: "notebook_download",
  title: "Download a session",
  description: "Give a session as a notebook, a script or a page, and write nothing.",
  effect: { readOnly: true },
  input: {
    session_id: sessionId,
    extension: z.enum(["ipynb", "html", "py", "js", "ts", "sh"]).default("ipynb"),
  },
  output: fieldsOf<NotebookFile>(),
  run: ({ notebookViews, sessions }, call, input) =>
    sessions.withLoss(call, input.session_id, notebookViews.download(call, input)),
});

const sessionVariables = defineTool({
  name: "session_variables",
  title: "List a session's variables",
  description: "Give the variables whose names match, and those that were lost.",
  effect: { readOnly: true },
  input: { session_id: sessionId, query, most },
  output: fieldsOf<VariablePage>(),
  run: ({ notebookViews, sessions }, call, input) =>
    sessions.withLoss(call, input.session_id, notebookViews.variables(call, input)),
});

const frameRows = defineTool({
  name: "frame_rows",
  title: "Read a frame's first rows",
  description: "Give the first rows of a Python frame, or null while its worker is busy or has ended.",
  effect: { readOnly: true },
  input: { session_id: sessionId, variable: id("The frame.") },
  output: { rows: z.array(z.array(z.string())).nullable() },
  run: ({ notebookViews }, call, input) => notebookViews.firstRows(call, input),
});

export const notebookPageTools = [
  notebookCells,
  notebookOutputs,
  notebookDownload,
  sessionVariables,
  frameRows,
];
