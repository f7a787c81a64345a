import { join } from "node:path";
import { MB } from "../../core/text.ts";
import { SegmentLog } from "./segment-log.ts";

export const KEPT_TEXT_BYTES = 256 * MB; // @limit keptTextBytes
export const KEPT_RICH_BYTES = 128 * MB; // @limit keptRichBytes

/** The rich outputs' folder has the name that it had in release 0.1.0, when pictures were the only kind. */
export const OUTPUT_FOLDERS = { text: "output", rich: "pictures" };

export type OutputLogs = Record<keyof typeof OUTPUT_FOLDERS, SegmentLog>;

/** The one place where a session's outputs are stored, both for a run's report and for the history. */
export function outputLogsIn(folder: string): OutputLogs {
  return {
    text: new SegmentLog(join(folder, OUTPUT_FOLDERS.text), KEPT_TEXT_BYTES),
    rich: new SegmentLog(join(folder, OUTPUT_FOLDERS.rich), KEPT_RICH_BYTES),
  };
}
