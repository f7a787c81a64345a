import type { SessionRecord } from "../../device/device.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";

/** What is known of a run that has ended. The texts are untrusted, and decide only what is advised. */
export interface Evidence {
  session: SessionRecord;
  folder: SessionFolder;
  sandbox: Sandbox;
  code: string;
  /** The end of the run's output. */
  output: string;
  hasFailed: boolean;
  /** For a remote caller, no advice may depend on what this machine has. */
  isRemote: boolean;
  canInstall: boolean;
  unreached: string | undefined;
  /** Whether the view links to any of the project's files, dependencies apart. */
  hasLinkedFiles?: boolean | undefined;
}

const LONGEST_LINE = 2000;
const MOST_LINES = 20;

/** The last first, since that is the error that ended the run. */
export function linesMatching(text: string, words: RegExp): string[] {
  if (!words.test(text)) return [];
  const lines = text.split("\n").filter((line) => words.test(line));
  return [...new Set(lines.reverse())].slice(0, MOST_LINES).map((line) => line.slice(0, LONGEST_LINE));
}
