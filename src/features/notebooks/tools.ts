import * as z from "zod";
import { defineTool, flag, id } from "../../core/tool.ts";
import { sessionId } from "../sessions/shapes.ts";

const subject = {
  session_id: sessionId,
  path: z.string().min(1).default("session.ipynb").describe("In the workdir. Default: session.ipynb."),
  variable: id("Only the runs that made it.").optional(),
};

export const exportInput = { ...subject, overwrite: flag("Replace an existing file.") };

export const exported = {
  path: z.string(),
  size: z.int(),
  cells: z.int().describe("The runs that it runs again."),
  not_run: z.int().describe("The runs that it only shows, such as blocked ones."),
  note: z.string().optional().describe("What the export lacks."),
};

export const exportedToWorkdir = {
  ...exported,
  copy_command: z
    .string()
    .optional()
    .describe("Copies the file to the current folder. Not on a team server."),
};

export const sessionExport = defineTool({
  name: "session_export",
  title: "Export a session as a notebook",
  description:
    "Write a session's runs into its workdir as a Jupyter notebook with outputs (.ipynb), a script (.py, .sh, .js, .ts) or one page (.html), by path's extension. " +
    "Use it to give the person work to read or run again; to read the code yourself use session_history. " +
    "It runs nothing, and leaves out undone runs. `sessionwell notebook export SESSION_ID FILE` in a shell writes the same outside. Returns path, size, cells, and copy_command, which the person runs to get the file.",
  effect: { destructive: true },
  audit: "write",
  input: exportInput,
  output: exportedToWorkdir,
  run: ({ notebooks, sessions }, call, input) =>
    sessions.withLoss(call, input.session_id, notebooks.exportToWorkdir(call, input)),
});

export const notebookTools = [sessionExport];

export const exportToFileInput = {
  ...subject,
  force: flag("Replace the file if it exists."),
  check: flag("Run the export in a fresh sandbox, and compare."),
};

export const exportedToFile = {
  ...exported,
  differences: z
    .array(
      z.object({ run_id: z.string(), number: z.int(), what: z.string(), was: z.string(), now: z.string() }),
    )
    .optional(),
};

/** For the command line only, since it takes a path of the machine, and as long as it needs. */
export const exportNotebook = defineTool({
  name: "notebook_export",
  title: "Export a session to a file",
  description: "Write a session as a notebook, a script or a page, and check that it gives the same results.",
  effect: { destructive: true },
  audit: "export",
  input: exportToFileInput,
  output: exportedToFile,
  run: ({ notebooks, sessions }, call, input) =>
    sessions.withLoss(call, input.session_id, notebooks.exportToFile(call, input)),
});
