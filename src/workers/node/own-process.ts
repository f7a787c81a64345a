/** All that the Node worker asks the system about processes. Another system needs only another `OwnProcess`. */
import { readFileSync } from "node:fs";
import { unless } from "../../core/errors.ts";

export interface OwnProcess {
  /** RLIMIT_DATA in bytes, or undefined where there is no limit or the system does not tell. */
  dataLimit(): number | undefined;
  /** The bytes that count against that limit now, or 0 where the system does not tell. */
  dataBytes(): number;
}

const LINUX: OwnProcess = {
  dataLimit: () => procFigure("limits", /Max data size\s+(\d+)/) || undefined,
  dataBytes: () => procFigure("status", /VmData:\s+(\d+)/) * 1024,
};
const UNKNOWN: OwnProcess = { dataLimit: () => undefined, dataBytes: () => 0 };

export const ownProcess = process.platform === "linux" ? LINUX : UNKNOWN;

function procFigure(file: string, pattern: RegExp): number {
  const text = unless(["ENOENT", "EACCES", "EMFILE"], () => readFileSync(`/proc/self/${file}`, "latin1"));
  return Number(text?.match(pattern)?.[1] ?? 0);
}
