/**
 * When a module is loaded anew, the ways from its old exports lead nowhere. What it shared with unchanged modules
 * gets a new way and keeps its watches, so that the cells' changes to it are still saved.
 */
import { types } from "node:util";
import { attempt } from "../../../core/errors.ts";
import type { LoadedModule, Step } from "./format.ts";
import { isRetired, type Owners, rehome, wayOn } from "./owners.ts";
import { isObject } from "./reflection.ts";
import { PROTOTYPE, type Watch, type Way } from "./watches.ts";

type Lead = [value: unknown, how: Step[0], key: PropertyKey];

/** Walks the modules as they were imported, and not as they are now, since that is what a restore starts from. */
export function rehomeShared(owners: Owners, imports: Iterable<LoadedModule>): void {
  const watchesOf = new Map<unknown, Watch[]>();
  for (const watch of owners.watches)
    if (watch.aspect !== "variable")
      watchesOf.set(watch.holder, [...(watchesOf.get(watch.holder) ?? []), watch]);
  const reached = new Map<unknown, Way>();
  const reach = (value: unknown, way: () => Omit<Way, "owner">) => {
    const known = owners.ways.get(value);
    if (!known || known.owner.kind === "node" || reached.has(value)) return;
    if (isRetired(known)) rehome(known, way());
    reached.set(value, known);
  };
  for (const { how, specifier, value } of imports)
    reach(value, () => ({ module: { how, specifier }, depth: 0 }));
  const walked = new Set<Watch>();
  for (const [holder, way] of reached) {
    const scopes = (isObject(holder) && owners.scopesAround.get(holder)) || [];
    const watches = [...(watchesOf.get(holder) ?? []), ...scopes].filter((watch) => !walked.has(watch));
    for (const watch of watches) {
      walked.add(watch);
      if (watch.aspect !== "variable" || !isRetired(watch.way)) continue;
      const living = watch.witnesses?.filter((fn) => fn !== holder && reached.has(fn)) ?? [];
      Object.assign(watch, { holder, way, witnesses: [holder, ...living] });
    }
    for (const [value, how, key] of [...exportsOf(holder), ...watches.flatMap(leadsOf)])
      reach(value, () => wayOn(way, how, key));
  }
  owners.forgetRetired();
}

function exportsOf(holder: unknown): Lead[] {
  if (!types.isModuleNamespaceObject(holder)) return [];
  const entries = attempt(() => Object.entries(holder as object)) ?? [];
  return entries.map(([name, value]) => [value, "value", name]);
}

function leadsOf({ aspect, holder, first }: Watch): Lead[] {
  return [...first].flatMap(([key, { value, get, set }]): Lead[] => {
    if (aspect === "variable" || aspect === "field") return [[value, aspect, key]];
    if (aspect === "contents" && Array.isArray(value))
      return value.map((entry, at) => [entry, Array.isArray(holder) ? "value" : "entry", at]);
    if (aspect !== "property") return [];
    if (key === PROTOTYPE) return [[value, "prototype", ""]];
    return [
      [value, "value", key],
      [get, "get", key],
      [set, "set", key],
      [key, "key", key],
    ];
  });
}
