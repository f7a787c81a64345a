/**
 * Tells which runs changed a module. Changes are found only when variables are saved, so among the runs since the last
 * save this picks those whose code leads to the module.
 */
import { types } from "node:util";
import { variableNamed } from "../variables/shadows.ts";
import { without } from "./baseline.ts";
import { type Owners, rootOf } from "./owners.ts";
import { isObject, sourceOf } from "./reflection.ts";
import type { Change } from "./watches.ts";

const MOST_RUNS = 200;
const LONGEST_CODE = 20_000;
const CONFIGURING_CALL =
  /\b(config|set|use|extend|init|register|connect|install|add|define|enable|disable|mixin|plugin|update|load)\w*(?=\s*\()/gi;

interface Run {
  cell: number;
  /** Undefined if it is too long to keep. */
  code: string | undefined;
}

export interface Blamed {
  cells: number[];
  /** The functions that they called whose names suggest a lasting change. */
  calls: string[];
}

export class Blame {
  private runs: Run[] = [];
  private readonly known = new Map<string, Blamed & { changes: Change[] }>();

  noteRun(cell: number, code: string): void {
    const runs = this.runs;
    runs[runs.length] = { cell, code: code.length > LONGEST_CODE ? undefined : code };
    if (runs.length > 2 * MOST_RUNS) this.runs = runs.slice(-MOST_RUNS);
  }

  /** For changes that a restore has made again. */
  inherit(name: string, cells: number[]): void {
    this.known.set(name, { cells, calls: [], changes: [] });
  }

  of(name: string): Blamed {
    return this.known.get(name) ?? { cells: [], calls: [] };
  }

  /** Takes all present changes, by their module's name. */
  update(all: Map<string, Change[]>, owners: Owners, variables: string[]): void {
    for (const name of this.known.keys()) if (!all.has(name)) this.known.delete(name);
    for (const [name, changes] of all) {
      const { cells = [], calls = [], changes: earlier = [] } = this.known.get(name) ?? {};
      const fresh = without(changes, earlier, true);
      const runs = fresh.length > 0 ? this.suspects(name, fresh, owners, variables) : [];
      this.known.set(name, {
        cells: [...new Set([...cells, ...runs.map(({ cell }) => cell)])].slice(-MOST_RUNS),
        calls: [...new Set([...calls, ...runs.flatMap(({ code }) => code?.match(CONFIGURING_CALL) ?? [])])],
        changes,
      });
    }
    this.runs = [];
  }

  private suspects(name: string, changes: Change[], owners: Owners, variables: string[]): Run[] {
    if (this.runs.length < 2) return this.runs;
    const isNodes = changes[0]?.watch.way.owner.kind === "node";
    const roots = new Set(changes.map(({ watch }) => rootOf(watch.way).module?.specifier));
    const words = new Set(isNodes ? changes.map(({ key }) => String(key)) : []);
    const mentions = (code: string) =>
      (!isNodes && [name, ...roots].some((text) => text && code.includes(text.replace(/^.*\//, "")))) ||
      (code.match(/[\w$\u0080-\u{10ffff}]+/gu) ?? []).some((word) => words.has(word));
    const values = variables.map((each) => [each, variableNamed(each)?.value] as const);
    for (let size = -1; size < words.size; ) {
      size = words.size;
      for (const [variable, value] of values) {
        if (words.has(variable) || !isObject(value) || types.isProxy(value)) continue;
        const way = owners.ways.get(value) ?? owners.ways.get(Object.getPrototypeOf(value));
        const isOfModule =
          !isNodes && way && (way.owner.name === name || roots.has(rootOf(way).module?.specifier));
        const isCaller = typeof value === "function" && !owners.ways.has(value) && mentions(sourceOf(value));
        if (isOfModule || isCaller) words.add(variable);
      }
    }
    const found = this.runs.filter(({ code }) => code === undefined || mentions(code));
    return found.length > 0 ? found : this.runs;
  }
}
