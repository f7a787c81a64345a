import type { ValueMask } from "./value-mask.ts";

/** The fields in which code has a say. Ids, verdicts and the like stay, though a value may be "python3" or "idle". */
const FROM_CODE = new Set([
  ...["name", "type", "variables", "reason", "path", "stale_modules", "code", "progress_bar"],
  ...["what", "remedy", "note", "why", "loss", "unsaved", "message"],
]);

/** A copy of plain data, with granted values masked in the texts that code can fill. */
export function withMaskedFields<T>(data: T, mask: ValueMask): T {
  const visit = (value: unknown, field: string): unknown => {
    if (typeof value === "string") return FROM_CODE.has(field) ? mask.text(value) : value;
    if (Array.isArray(value)) return value.map((item) => visit(item, field));
    if (typeof value !== "object" || value === null) return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, visit(item, key)]));
  };
  return mask.finder.isEmpty ? data : (visit(data, "") as T);
}
