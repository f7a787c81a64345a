import { isDeepStrictEqual } from "node:util";
import { Refusal } from "../../core/errors.ts";

export type Table = Record<string, unknown>;
export type Change = (document: Table) => Table;

/** The syntax of a client's file. No text here starts with a byte order mark. */
export interface Format {
  parse(text: string): Table;
  /** Makes the text mean `after`, and touches only what differs. */
  rewrite(text: string, before: Table, after: Table): string;
}

const BOM = "\ufeff";

export function documentIn(text: string, format: Format): Table {
  return format.parse(text.startsWith(BOM) ? text.slice(1) : text);
}

export function edit(text: string, format: Format, change: Change): string {
  const mark = text.startsWith(BOM) ? BOM : "";
  const before = documentIn(text, format);
  const after = change(before);
  return isDeepStrictEqual(before, after)
    ? text
    : mark + format.rewrite(text.slice(mark.length), before, after);
}

export function isTable(value: unknown): value is Table {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function tableAt(parent: Table, key: string): Table {
  const value = parent[key] ?? {};
  if (isTable(value)) return value;
  throw unusable(`"${key}" is not a set of names and values`);
}

/** Undefined takes the key out. */
export function withKey(table: Table, key: string, value: unknown): Table {
  if (value !== undefined) return { ...table, [key]: value };
  return Object.fromEntries(Object.entries(table).filter(([name]) => name !== key));
}

export function unlessEmpty<T extends object>(value: T): T | undefined {
  return Object.keys(value).length > 0 ? value : undefined;
}

export function lineEndOf(text: string): string {
  return text.includes("\r\n") ? "\r\n" : "\n";
}

/** `fault` never quotes the file, which may hold other servers' secrets. */
export function unusable(fault: string): Refusal {
  return new Refusal("validation", `Left untouched: ${fault}.`, "Mend the file, and run this again.");
}

export function cannotEdit(): Refusal {
  return new Refusal(
    "conflict",
    "Left untouched: it is written in a form that cannot be edited without changing something else.",
    'Take the "sessionwell" entry out by hand, and run this again.',
  );
}
