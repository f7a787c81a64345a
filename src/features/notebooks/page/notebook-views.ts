import type { Call } from "../../../core/call.ts";
import { Refusal } from "../../../core/errors.ts";
import { formatBytes, MB } from "../../../core/text.ts";
import type { Device } from "../../../device/device.ts";
import { withoutSecret } from "../../sessions/inspection.ts";
import type { Sessions } from "../../sessions/sessions.ts";
import type { Notebooks } from "../notebooks.ts";
import { readCells } from "./cells.ts";
import type { CellOutputs, CellPage, NotebookFile, VariablePage } from "./shapes.ts";

const LARGEST_DOWNLOAD = 200 * MB; // @limit notebookDownloadBytes

type Input<More> = { session_id: string; query?: string | undefined } & More;

declare module "../../../core/tool.ts" {
  interface Services {
    notebookViews: NotebookViews;
  }
}

/** What the page shows of a session's runs and variables. */
export class NotebookViews {
  constructor(
    private readonly sessions: Sessions,
    private readonly notebooks: Notebooks,
    private readonly device: Device,
  ) {}

  cells(call: Call, input: Input<{ before?: number | undefined }>): Promise<CellPage> {
    return readCells(this.device, this.sessions, call, input);
  }

  async outputs(call: Call, input: Input<{ run_id: string; most: number }>): Promise<CellOutputs> {
    await this.sessions.use(call, input.session_id);
    return (await import("./outputs.ts")).readOutputs(this.device, input);
  }

  async download(call: Call, { session_id, extension }: Input<{ extension: string }>): Promise<NotebookFile> {
    const opened = await this.notebooks.open(call, { session_id, path: `session.${extension}` });
    let [text, bytes] = ["", 0];
    for await (const piece of opened.text) {
      text += piece;
      bytes += Buffer.byteLength(piece);
      if (bytes <= LARGEST_DOWNLOAD) continue;
      throw new Refusal(
        "resource_exhausted",
        `The export is over ${formatBytes(LARGEST_DOWNLOAD)}, which is too large for the page.`,
        `Download the script, or run \`sessionwell notebook export ${session_id} session.${extension}\`.`,
      );
    }
    return { text, note: opened.summary.note };
  }

  async variables(
    call: Call,
    { session_id, query = "", most }: Input<{ most: number }>,
  ): Promise<VariablePage> {
    await this.sessions.use(call, session_id);
    const { variables, variableCount, lost = [], note } = await this.device.inspectSession(session_id);
    const matching = variables.filter(({ name }) => name.toUpperCase().includes(query.toUpperCase()));
    return {
      variables: matching.slice(0, most).map(withoutSecret),
      matches: matching.length,
      total: variableCount,
      undescribed: Math.max(0, variableCount - variables.length),
      lost,
      note,
    };
  }

  /** The first row has the columns' names. */
  async firstRows(call: Call, input: Input<{ variable: string }>): Promise<{ rows: string[][] | null }> {
    await this.sessions.use(call, input.session_id);
    const { rows } = await this.device.firstRows(input.session_id, input.variable);
    const screened = (value: string, column: number) =>
      withoutSecret({ name: rows?.[0]?.[column] ?? "", type: "", value }).value;
    return { rows: rows?.map((row, index) => (index === 0 ? row : row.map(screened))) ?? null };
  }
}
