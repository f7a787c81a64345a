/** Code can forge anything that a worker says. Only what passes these readers goes any further. */
import { shorten } from "../../core/text.ts";
import type { Variable } from "../../device/device.ts";
import type { VariableNames } from "../../device/snapshot-device.ts";
import type { DescribeReply, RunReply, TransferReply, Transferred } from "../../workers/protocol.ts";

const LONGEST_NAME = 200;
const LONGEST_ENDPOINT = 300;
const MOST_DIMENSIONS = 32;
const MOST_COLUMNS = 200;
const MOST_ROWS = 20;
// The last result is saved with the variables, but is not listed, because no code assigned it.
const LAST_RESULT = "_";
const MOST_STALE = 20;
const MOST_DESCRIBED = 5000;
const MOST_NAMES = 50_000;
const MOST_RUNS = 20; // @limit skippedRuns
const RUN_ID = /^run_[0-9a-z]{32}$/;

export type Fields = Record<string, unknown>;
/** An object that should be a `T`: the names of its fields are known, and their values could be anything. */
export type Untrusted<T> = { [Field in T extends unknown ? keyof T : never]?: unknown };

export interface CheckedRunReply {
  exitCode: number;
  limit: string | undefined;
  isCompileError: boolean;
  staleModules: string[] | undefined;
  /** The `host:port` that an exception came from trying. */
  unreached: string | undefined;
}

export interface VariableList {
  variables: Variable[];
  variableCount: number;
  goesOn?: boolean | undefined;
}

export const NO_VARIABLES: VariableList = { variables: [], variableCount: 0 };

export function readRunReply(reply: Untrusted<RunReply>): CheckedRunReply {
  return {
    exitCode: (count(reply.exitCode) ?? 1) % 256,
    limit: label(reply.limit) || undefined,
    unreached: shorten(text(reply.unreached) ?? "", LONGEST_ENDPOINT) || undefined,
    isCompileError: reply.isCompileError === true,
    staleModules: readStale(reply.staleModules),
  };
}

function readStale(paths: unknown): string[] | undefined {
  if (!Array.isArray(paths) || paths.length === 0) return undefined;
  const more = paths.length > MOST_STALE ? [`and ${paths.length - MOST_STALE} more`] : [];
  return [...paths.slice(0, MOST_STALE).map(label), ...more];
}

export function readVariables(reply: Untrusted<DescribeReply>): VariableList | undefined {
  const variableCount = count(reply.total);
  if (variableCount === undefined) return undefined;
  const variables = objects(reply.variables)
    .slice(0, MOST_DESCRIBED)
    .map(({ name, type, value, size, shape, bytes, dtype, columns }) => ({
      name: label(name),
      type: label(type),
      value: label(value) || undefined,
      dtype: label(dtype) || undefined,
      columns: Array.isArray(columns) ? columns.slice(0, MOST_COLUMNS).map(label) : undefined,
      size: count(size),
      shape: Array.isArray(shape)
        ? shape.slice(0, MOST_DIMENSIONS).map((length) => count(length) ?? 0)
        : undefined,
      bytes: count(bytes),
    }));
  return { variables, variableCount, goesOn: reply.goesOn === true || undefined };
}

export function readRows({ rows }: Untrusted<DescribeReply>): string[][] {
  return list(rows)
    .slice(0, MOST_ROWS)
    .map((row) =>
      list(row)
        .slice(0, MOST_COLUMNS + 1)
        .map(label),
    );
}

export interface Saved extends VariableNames {
  savedAt: string;
  described: VariableList;
}

/** Gives the id of the run of that number. */
export type RunFinder = (cell: number) => string | undefined;

/** Reads the reply to `save` or `load`. With no `findRun` it reads a checkpoint's summary, which has the runs' ids. */
export function readNames(reply: Untrusted<Transferred | VariableNames>, findRun?: RunFinder): VariableNames {
  return {
    variables: Array.isArray(reply.variables)
      ? reply.variables
          .filter((name) => name !== LAST_RESULT)
          .slice(0, MOST_NAMES)
          .map(label)
      : [],
    skipped_variables: objects(reply.skipped_variables ?? reply.skipped)
      .slice(0, MOST_NAMES)
      .map(({ name, reason, cells, runs }) => {
        const found = findRun ? latestCells(cells).map(findRun) : list(runs).slice(-MOST_RUNS);
        const ids = found.filter((id): id is string => RUN_ID.test(text(id) ?? ""));
        return { name: label(name), reason: label(reason), ...(ids.length > 0 && { runs: ids }) };
      }),
  };
}

function latestCells(cells: unknown): number[] {
  return [...new Set(list(cells).flatMap((cell) => count(cell) ?? []))]
    .sort((a, b) => a - b)
    .slice(-MOST_RUNS);
}

/** Reads a checkpoint's summary, which is untrusted too, since it may have come in an imported snapshot. */
export function readSaved(reply: Fields): Saved {
  const [{ variables, variableCount, goesOn } = {}] = objects([reply.described]);
  const described = readVariables({ variables, total: variableCount, goesOn }) ?? NO_VARIABLES;
  return { ...readNames(reply), savedAt: label(reply.savedAt), described };
}

/** The reasons go back to the worker and nowhere else, so they are not shortened. */
export function readSkip({ skip }: Untrusted<TransferReply>): Record<string, string> {
  const entries = objects([skip]).flatMap(Object.entries);
  return Object.fromEntries(entries.filter(([, reason]) => typeof reason === "string"));
}

export function readFailure(reply: Untrusted<TransferReply>): { kind: string; detail: string } | undefined {
  return reply.failure === undefined
    ? undefined
    : { kind: label(reply.failure), detail: label(reply.detail) };
}

function list(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function objects(value: unknown): Fields[] {
  return Array.isArray(value) ? value.filter((item) => typeof item === "object" && item !== null) : [];
}

function text(value: unknown): string | undefined {
  return typeof value === "string" ? value : undefined;
}

function label(value: unknown): string {
  return shorten(text(value) ?? "", LONGEST_NAME);
}

function count(value: unknown): number | undefined {
  return Number.isSafeInteger(value) && Number(value) >= 0 ? Number(value) : undefined;
}
