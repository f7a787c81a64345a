import type { HistoryRun } from "../../../device/history.ts";
import type { RunEffects } from "../../../workers/protocol.ts";

/** What picking needs to know of a run. Only the code of JavaScript and of the shell is analysed. */
export type LineageRun = Pick<HistoryRun, "language" | "code" | "verdict" | "restart" | "fate" | "cut"> & {
  /** As stored, so it may come from an imported snapshot and be anything. */
  effects?: unknown;
};

export type Effects = Required<RunEffects>;

export const ANYTHING = "*";
/** What every run of a language depends on, such as the current folder. */
export const SETTINGS = "@settings";

export function storedEffects({ effects }: LineageRun): Effects {
  const stored: Record<string, unknown> = Object(effects);
  const list = (value: unknown) =>
    Array.isArray(value) ? value.filter((item) => typeof item === "string") : [];
  return {
    reads: list(stored.reads),
    binds: list(stored.binds),
    refers: list(stored.refers),
    changes: list(stored.changes),
    opens: list(stored.opens),
    writes: list(stored.writes),
  };
}

export function wordsOf(code: string): string[] {
  return [...new Set(code.match(/[\p{ID_Start}_][\p{ID_Continue}]*/gu))];
}
