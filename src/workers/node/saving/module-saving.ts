/** Saves what cells changed in Node and in modules, and names each module whose changes cannot be saved. */
import { Module } from "node:module";
import { types } from "node:util";
import { messageOf } from "../../../core/errors.ts";
import { valuesOf } from "./baseline.ts";
import { fingerprints } from "./fingerprints.ts";
import { isFatal, type ModuleState, Refused, type Skipped } from "./format.ts";
import type { Functions } from "./functions.ts";
import type { Internals } from "./internals.ts";
import { importOf, isQuietKey } from "./owners.ts";
import { listOf, setProperty } from "./patches.ts";
import { GLOBAL } from "./places.ts";
import { constructorOf, isNative, isObject, ownValue } from "./reflection.ts";
import type { Saver } from "./saver.ts";
import type { Scope } from "./scope.ts";
import type { Change } from "./watches.ts";

export const EDITED = "its file has changed since it was imported, and a restore imports the new code";

export class ModuleSaving {
  readonly skipped: Skipped[] = [];
  private readonly byName = new Map<string, Change[]>();
  private readonly all: Change[];
  private readonly isCells = (value: unknown) =>
    typeof value === "function" && this.functions.isFromCell(value);

  constructor(
    private readonly scope: Scope,
    internals: Internals,
    private readonly functions: Functions,
    poll?: () => void,
  ) {
    scope.baseline.start();
    this.all = scope.baseline.changes(internals, poll).flatMap((each) => this.ofCells(each));
    for (const change of this.all) {
      const { watch, key } = change;
      const name = watch.holder === GLOBAL && typeof key === "string" ? key : watch.way.owner.name;
      const changes = this.byName.get(name) ?? [];
      this.byName.set(name, changes);
      changes.push(change);
    }
  }

  /** Takes the cells' patches off Node meanwhile, so that saving neither depends on them nor calls them. */
  unpatched<T>(work: () => T): T {
    const patches = this.all.filter(
      ({ watch, key }) =>
        watch.aspect === "property" && watch.way.owner.kind === "node" && typeof key !== "number",
    );
    for (const { watch, key } of patches) setProperty(watch.holder, key, watch.first.get(key));
    try {
      return work();
    } finally {
      for (const { watch, key, now } of patches) setProperty(watch.holder, key, now);
    }
  }

  blameRuns(): void {
    this.scope.blame.update(this.byName, this.scope.baseline.owners, this.scope.names());
  }

  /** Call this after the variables are saved. */
  save(saver: Saver, skip: Record<string, string>): ModuleState {
    const { baseline, blame, sources } = this.scope;
    this.blameRuns();
    const state: ModuleState = { woken: [...baseline.woken], imports: [], changes: [], sources: [] };
    for (const [name, changes] of this.byName) {
      const { cells } = blame.of(name);
      const isNodes = changes[0]?.watch.way.owner.kind === "node";
      // Half of a module's changes would be a state that it never had, and that running them again may not mend.
      for (const group of isNodes ? changes.map((each) => [each]) : [changes]) {
        const reason = skip[`module ${name}`];
        const outcome = reason ?? this.saveGroup(saver, name, group);
        if (typeof outcome === "string")
          this.skipped.push({ name: `module ${name}`, reason: outcome, cells });
        else if (outcome) state.changes.push({ name, cells, patches: outcome, isNodes });
      }
    }
    for (const { name, path, digest, isEdited } of sources()) {
      if (isEdited) this.skipped.push({ name: `module ${name}`, reason: EDITED });
      state.sources.push({ name, path, digest, isEdited });
    }
    for (const path of replacedInCache())
      this.skipped.push({
        name: `module ${this.scope.nameOf(path)}`,
        reason: "it was replaced in require.cache",
      });
    const isNeeded = (key: string) =>
      saver.planner.modulesUsed.has(key) || baseline.imported.get(key)?.hasEffects;
    const constants = this.constants().filter(({ watch }) => isNeeded(importOf(watch.way)));
    const saved = constants.length > 0 && trySave(saver, constants);
    if (Array.isArray(saved)) state.constants = saved;
    const prints = fingerprints(baseline.owners, this.all, this.scope.workdir);
    // A module that is not imported again would leave what it reached first to the next one.
    let isComparable = true;
    for (const { name } of this.skipped)
      for (const { watch } of this.byName.get(name.slice("module ".length)) ?? [])
        prints.delete(importOf(watch.way));
    for (const [key, { how, specifier, file }] of baseline.imported) {
      if (!isNeeded(key)) isComparable &&= !prints.has(key);
      else
        state.imports.push({ how, specifier, file, fingerprint: isComparable ? prints.get(key) : undefined });
    }
    return state;
  }

  /** Returns the saved patches, or why they cannot be saved. */
  private saveGroup(saver: Saver, name: string, changes: Change[]): [number] | string | undefined {
    const whole = trySave(saver, changes);
    if (typeof whole !== "string") return whole;
    const faults = changes.flatMap((change) => {
      const outcome = trySave(saver, [change], true);
      return typeof outcome === "string" ? [{ change, outcome }] : [];
    });
    const wasConfigured = this.wasConfigured(name);
    const fault = faults.find(
      ({ change }) =>
        !isLazyGetter(change) &&
        (wasConfigured || !fillsBlank(change) || valuesOf(change).some(this.isCells)),
    );
    if (fault) return `its ${pathOf(fault.change)} cannot be saved: ${fault.outcome}`;
    if (faults.length === 0) return `its state cannot be saved: ${whole}`;
    // The package will prepare these again, if what says that it has done so is left out too.
    const spoilt = new Set(faults.map(({ change }) => change.watch));
    const failed = new Set(faults.map(({ change }) => change));
    const isFlag = ({ watch, key }: Change) => {
      const old = watch.first.get(key)?.value;
      return spoilt.has(watch) && (old === undefined || old === null || typeof old === "boolean");
    };
    const rest = changes.filter((change) => !failed.has(change) && !isFlag(change));
    return rest.length > 0 ? trySave(saver, rest) : undefined;
  }

  /** Whether the cells called an export of the package's such as `configure` or `extend`. */
  private wasConfigured(name: string): boolean {
    const calls = new Set(this.scope.blame.of(name).calls);
    return [...this.scope.baseline.owners.ways.values()].some(
      ({ owner, step, from, depth, isHidden }) =>
        owner.name === name &&
        !isHidden &&
        depth <= 2 &&
        calls.has(step?.[1] ?? "") &&
        from?.step?.[1] !== "prototype",
    );
  }

  /** The plain values at the top of the project's modules. Another import may give others, as `Date.now()` does. */
  private constants(): Change[] {
    const changed = new Set(this.all.map(({ watch }) => watch));
    const failed = new Set(this.skipped.map(({ name }) => name));
    const { workdir, baseline } = this.scope;
    return baseline.owners.watches.flatMap((watch) => {
      const { aspect, way, first, holder } = watch;
      const isTop =
        aspect === "variable" || (aspect === "property" && way.depth <= 1 && typeof holder === "object");
      if (way.owner.kind !== "own" || !isTop || failed.has(`module ${way.owner.name}`)) return [];
      return [...first].flatMap(([key, now]) => {
        const { value } = now;
        const isPlain = typeof value === "number" || (typeof value === "string" && !value.includes(workdir));
        const isChanged =
          changed.has(watch) && this.all.some((each) => each.watch === watch && each.key === key);
        return isPlain && !isChanged ? [{ watch, key, now }] : [];
      });
    });
  }

  /** Leaves out what Node and packages do to themselves. */
  private ofCells(change: Change): Change[] {
    const { watch, key, now } = change;
    const { baseline } = this.scope;
    const { isCells } = this;
    if (watch.aspect === "listeners") {
      const added = valuesOf(change).filter((raw) => {
        const listener = (ownValue(raw, "listener") ?? raw) as object;
        return isCells(listener) || isNative(listener) || baseline.owners.ways.has(listener);
      });
      return added.length > 0 ? [{ watch, key, now: { value: added } }] : [];
    }
    const { owner } = watch.way;
    if (owner.kind === "own" || watch.holder === GLOBAL || valuesOf(change).some(isCells)) return [change];
    if (
      watch.aspect === "property" &&
      watch.first.get(key)?.get &&
      isObject(now?.value) &&
      owner.kind === "node"
    ) {
      // A lazy getter has put its value in its place.
      baseline.survey((surveyor) => baseline.accept(change, surveyor));
      return [];
    }
    const isNodesOwn = owner.kind === "node" && isQuietKey(owner, key) && !constructorOf(watch.holder);
    return isNodesOwn || (owner.kind === "node" && /^(totalSocketCount|exitCode)$/.test(String(key)))
      ? []
      : [change];
  }
}

function replacedInCache(): string[] {
  const cache: Record<string, unknown> = Reflect.get(Module, "_cache");
  return Object.keys(cache).filter((path) => !(cache[path] instanceof Module));
}

/** Whether a package may have prepared something inside itself on first use. */
function fillsBlank({ watch, key }: Change): boolean {
  const { aspect, way, first } = watch;
  const wasBlank = aspect === "contents" || !isObject(first.get(key)?.value);
  const isInner = way.isHidden || aspect !== "property" || way.depth > 1 || String(key).startsWith("_");
  return way.owner.kind === "package" && wasBlank && isInner;
}

/** Whether a package's getter has put its value in its own place. */
function isLazyGetter({ watch, key, now }: Change): boolean {
  if (watch.way.owner.kind !== "package" || watch.aspect !== "property" || now?.get) return false;
  let slot = watch.first.get(key);
  for (let link = watch.holder; !slot && link && !types.isProxy(link); ) {
    link = Object.getPrototypeOf(link);
    if (link && !types.isProxy(link)) slot = Reflect.getOwnPropertyDescriptor(link, key);
  }
  return slot?.get !== undefined;
}

function trySave(saver: Saver, changes: Change[], isTrial = false): [number] | string {
  try {
    return saver.save(listOf(changes), isTrial) as [number];
  } catch (error) {
    if (isFatal(error)) throw error;
    return error instanceof Refused ? error.message : `saving it failed: ${messageOf(error)}`;
  }
}

function pathOf({ watch, key }: Change): string {
  if (watch.aspect === "listeners") return `listener for ${String(key)}`;
  const parts = typeof key === "number" || key === "" ? [] : [String(key)];
  for (let way = watch.way; watch.aspect !== "variable" && way.from && way.step; way = way.from) {
    parts.unshift(way.step[1] || "prototype");
    if (way.step[0] === "variable") break;
  }
  return parts.slice(-3).join(".") || "exported value";
}
