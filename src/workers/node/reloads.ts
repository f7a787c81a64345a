/** Makes the next import of an edited file, or of one that imports it, load that file anew. */
import { readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { attempt } from "../../core/errors.ts";
import { type HookOrder, orderForHooks } from "./resolution.ts";
import { isTheUsers, type StaleModules, specifiersIn } from "./stale.ts";

type Resolve = (specifier: string) => string;

interface Host {
  cache: NodeJS.Require["cache"];
  /** Registers the hooks, and gives an `import.meta.resolve`, which is a synchronous way to reach them. */
  reachHooks(): Promise<Resolve>;
  /** Hears of the files whose loaded code is now out of date. */
  onOutdated(paths: Set<string>): void;
}

/** Node never forgets an ES module, so each new edition of a file gets a URL of its own. */
export class Reloads {
  /** The files that have been given another edition, or will be at the next import. */
  readonly renewed = new Set<string>();
  private readonly awaitingEdition = new Set<string>();
  /** Node remembers that an import failed, even once its file is mended or its missing package is installed. */
  private failures: { entry: string; mark: number }[] = [];

  constructor(
    private readonly stale: StaleModules,
    private readonly host: Host,
  ) {}

  /** `mark` is `stale.mark` from before the import. */
  noteFailure(entry: string, mark: number): void {
    this.failures.push({ entry, mark });
  }

  beforeRequire(): void {
    this.outdate(this.stale.takeEdited());
  }

  /** Gives undefined when there is nothing to do, so that an ordinary import waits for nothing. */
  beforeImport(specifier: string): Promise<void> | undefined {
    this.beforeRequire();
    if (this.awaitingEdition.size + this.failures.length === 0) return undefined;
    if (!this.stale.mayLeadToTheUsers(specifier)) return undefined;
    return this.host.reachHooks().then((resolve) => this.renew((order) => resolve(orderForHooks(order))));
  }

  private renew(tell: (order: HookOrder) => string): void {
    const fileOf = (specifier: string, parent: string) =>
      attempt(() => fileURLToPath(tell({ specifier, parentURL: pathToFileURL(parent).href }))) ?? [];
    const importsOf = (path: string, content: Buffer | undefined) =>
      specifiersIn(content).flatMap((specifier) => (isBuiltin(specifier) ? [] : fileOf(specifier, path)));
    if (this.awaitingEdition.size > 0) {
      const graph = this.stale.contents().map(([path, content]): Edges => [path, importsOf(path, content)]);
      const importers = withImporters(this.awaitingEdition, graph);
      this.outdate([...importers].filter((path) => !this.awaitingEdition.has(path)));
    }
    const renewing = new Set(this.awaitingEdition);
    for (const { entry, mark } of this.failures) {
      // What was loaded before that import is sound, and keeps its state.
      const failed = new Set([fileOf(entry, "/")].flat());
      for (const path of failed) {
        renewing.add(path);
        const content = attempt(() => readFileSync(path));
        for (const next of importsOf(path, content))
          if (isTheUsers(next) && !this.stale.wasLoadedBy(mark, next)) failed.add(next);
      }
    }
    tell({ renew: [...renewing] });
    this.awaitingEdition.clear();
    this.failures = [];
  }

  private outdate(paths: string[]): void {
    if (paths.length === 0) return;
    const { cache } = this.host;
    const graph = Object.entries(cache)
      .filter(([path]) => isTheUsers(path))
      .map(([path, module]): Edges => [path, module?.children?.map(({ filename }) => filename) ?? []]);
    const outdated = withImporters(paths, graph);
    for (const path of outdated) {
      delete cache[path];
      this.awaitingEdition.add(path);
      this.renewed.add(path);
    }
    this.stale.outdate(outdated);
    this.host.onOutdated(outdated);
  }
}

type Edges = [importer: string, imported: string[]];

function withImporters(paths: Iterable<string>, graph: Edges[]): Set<string> {
  const found = new Set(paths);
  for (const path of found)
    for (const [importer, imported] of graph) if (imported.includes(path)) found.add(importer);
  return found;
}
