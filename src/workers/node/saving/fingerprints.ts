/** Sums up the plain values in the project's modules, to notice an import that gives other data than it first did. */
import { types } from "node:util";
import { withoutEdition } from "./format.ts";
import { importOf, type Owners } from "./owners.ts";
import { isObject } from "./reflection.ts";
import { type Change, type Slots, UNKNOWN, type Watch } from "./watches.ts";

const known = new WeakMap<Watch, number>();

/** One number for each import, of the state as it is with `changes`. */
export function fingerprints(owners: Owners, changes: Change[], workdir: string): Map<string, number> {
  const changed = new Map<Watch, Slots>();
  for (const { watch, key, now } of changes) {
    const slots = changed.get(watch) ?? new Map(watch.first);
    // What is saved whole needs no check.
    changed.set(watch, watch.first.get(key) === UNKNOWN ? slots : slots.set(key, now ?? {}));
  }
  const sums = new Map<string, number>();
  for (const watch of owners.watches) {
    if (watch.way.owner.kind !== "own") continue;
    if (!known.has(watch)) known.set(watch, sumOf(watch, watch.first, workdir));
    const slots = changed.get(watch);
    const key = importOf(watch.way);
    sums.set(
      key,
      ((sums.get(key) ?? 0) + (slots ? sumOf(watch, slots, workdir) : (known.get(watch) ?? 0))) | 0,
    );
  }
  return sums;
}

export function digestOf(content: Buffer | string): string {
  return process.getBuiltinModule("node:crypto").createHash("sha256").update(content).digest("base64");
}

function sumOf({ aspect, holder }: Watch, slots: Slots, workdir: string): number {
  const textOf = (value: unknown) =>
    isObject(value) || typeof value === "symbol" || value === undefined ? "" : `${value}`;
  let sum = 0;
  for (const [key, { value }] of slots) {
    if (typeof key !== "string" || (key === "stack" && types.isNativeError(holder))) continue;
    const items: unknown[] =
      aspect === "contents" && isObject(value) ? Array.from(value as unknown[]) : [value];
    const text = withoutEdition(items.map(textOf).filter(Boolean).join()).replaceAll(workdir, "");
    let hash = 0;
    for (let at = 0; at < text.length; at++) hash = (Math.imul(hash, 31) + text.charCodeAt(at)) | 0;
    sum = (sum + Math.imul(hash, key.length + 1)) | 0;
  }
  return sum;
}
