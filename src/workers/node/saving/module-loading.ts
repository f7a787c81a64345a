/** Imports modules again in their first order, and makes the cells' changes to them and to Node again. */
import { readFileSync } from "node:fs";
import { attempt } from "../../../core/errors.ts";
import { digestOf, fingerprints } from "./fingerprints.ts";
import { type Encoded, type ModuleState, Refused, reasonForLoading, type Skipped } from "./format.ts";
import type { Internals } from "./internals.ts";
import type { Loader } from "./loader.ts";
import { EDITED } from "./module-saving.ts";
import { apply } from "./patches.ts";
import type { Scope } from "./scope.ts";

export class ModuleLoading {
  readonly skipped: Skipped[] = [];
  private readonly made: ModuleState["changes"] = [];
  private hasEdits = false;

  constructor(
    private readonly scope: Scope,
    private readonly loader: Loader,
    private readonly state: ModuleState,
    private readonly moved: (path: string) => string,
    /** Runs one step, unless it is to be skipped because it crashed the last try. */
    private readonly step: (name: string, work: () => Promise<unknown>) => Promise<unknown>,
  ) {}

  /** Call this before the variables are made. */
  async make(): Promise<void> {
    const { scope, state, loader } = this;
    for (const name of state.woken) scope.baseline.wake(name);
    for (const { name, path, digest, isEdited } of state.sources) {
      const content = attempt(() => readFileSync(this.moved(path)));
      if (!content || digestOf(content) === digest) continue;
      this.hasEdits = true;
      if (!isEdited) this.skipped.push({ name: `module ${name}`, reason: EDITED });
    }
    for (const request of state.imports) {
      const name = scope.nameOf(request.file ? this.moved(request.file) : request.specifier);
      await this.orName(name, undefined, async () => {
        await loader.moduleOf(request);
        const { file } = scope.baseline.imported.get(`${request.how} ${this.moved(request.specifier)}`) ?? {};
        if (file && request.file && scope.nameOf(file) !== name)
          throw new Refused(`${request.specifier} now leads to ${scope.nameOf(file)}`);
      });
    }
    for (const group of state.changes)
      await this.orName(group.name, group.cells, async () => {
        await loader.make(group.patches);
        this.made.push(group);
      });
    // The constants of an edited file are meant to be new.
    const { constants } = state;
    if (constants && !this.hasEdits) await loader.make(constants).catch(() => delete state.constants);
  }

  /** Call this once the objects are filled. Node's own changes go last, since loading depends on Node. */
  apply(internals: Internals): void {
    const { constants } = this.state;
    const patchesOf = (saved: Encoded) => this.loader.decode(saved) as unknown[];
    // The fingerprint tells if this fails.
    if (constants && !this.hasEdits) attempt(() => apply(patchesOf(constants), internals));
    const applyAll = (isNodes: boolean) => {
      const groups = this.made.filter((group) => group.isNodes === isNodes);
      // A module's import of another's variable changes only with that module.
      const failed = groups.filter(
        ({ patches }) => !attempt(() => apply(patchesOf(patches), internals) ?? true),
      );
      for (const { name, cells } of groups) this.scope.blame.inherit(name, cells);
      for (const { name, cells, patches } of failed) {
        try {
          apply(patchesOf(patches), internals);
        } catch (error) {
          this.skipped.push({ name: `module ${name}`, reason: reasonForLoading(error), cells });
        }
      }
    };
    applyAll(false);
    if (!this.hasEdits && this.skipped.length === 0) this.compare(internals);
    applyAll(true);
  }

  private compare(internals: Internals): void {
    const { baseline, workdir, nameOf } = this.scope;
    const checked = this.state.imports.filter(({ fingerprint }) => fingerprint !== undefined);
    if (checked.length === 0) return;
    const prints = fingerprints(baseline.owners, baseline.changes(internals), workdir);
    for (const { how, specifier, file, fingerprint } of checked)
      if (prints.get(`${how} ${this.moved(specifier)}`) !== fingerprint)
        this.skipped.push({
          name: `module ${nameOf(this.moved(file ?? specifier))}`,
          reason: "importing it again gave it other data than it had",
        });
  }

  private async orName(name: string, cells: number[] | undefined, work: () => Promise<void>): Promise<void> {
    try {
      await this.step(`module ${name}`, work);
    } catch (error) {
      this.skipped.push({ name: `module ${name}`, reason: reasonForLoading(error), cells });
    }
  }
}
