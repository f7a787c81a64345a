/** Changes how Node finds modules: TypeScript files by the names that tsc allows, edited files, and late packages. */
import { existsSync, readFileSync } from "node:fs";
import Module from "node:module";
import { isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { EDITION, withoutEdition } from "./saving/format.ts";
import { withTransformer } from "./transformer.ts";

interface Context {
  conditions: Iterable<string>;
}

type Hook = (name: string, context: Context, next: (name: string, context: Context) => Resolved) => object;
type Resolved = { url: string };

/** Gives files a new edition, or asks where a file's import leads. */
export type HookOrder = { renew: string[] } | { specifier: string; parentURL: string };

const ORDER = "sessionwell-order:";
/** How often each file has been renewed. This lives in the thread that runs the hooks. */
const editions = new Map<string, number>();

export function orderForHooks(order: HookOrder): string {
  return ORDER + JSON.stringify(order);
}

/** Carries out an order that comes as a specifier, and gives what is then to be resolved. */
export function unwrap<C>(specifier: string, context: C): [string, C] {
  if (!specifier.startsWith(ORDER)) return [specifier, context];
  const order: HookOrder = JSON.parse(specifier.slice(ORDER.length));
  if ("specifier" in order) return [order.specifier, { ...context, parentURL: order.parentURL }];
  for (const path of order.renew) editions.set(path, (editions.get(path) ?? 0) + 1);
  return ["node:module", context];
}

export function inLatestEdition<R extends Resolved>(resolved: R): R {
  const edition = resolved.url.startsWith("file:") && editions.get(fileURLToPath(resolved.url));
  if (!edition) return resolved;
  const url = new URL(withoutEdition(resolved.url));
  url.search += `${url.search && "&"}${EDITION}=${edition}`;
  return { ...resolved, url: url.href };
}

export function otherNamesFor(specifier: string): string[] {
  if (!/^(\.|\/|file:)/.test(specifier)) return [];
  return [specifier.replace(/\.(m?)js$/, ".$1ts"), `${specifier}.ts`, `${specifier}/index.ts`];
}

export function loadIfTypeScript(url: string) {
  const path = url.startsWith("file:") ? fileURLToPath(url) : "";
  if (!/\.m?ts$/.test(path)) return undefined;
  const text = readFileSync(path, "utf8");
  const source = withTransformer(({ transformFile }) => transformFile(text, path));
  return { format: "module", source, shortCircuit: true };
}

/** Unlike the hooks in a thread, these also see `require`, which they must leave to its own loader. */
const SAME_THREAD_HOOKS: Record<"resolve" | "load", Hook> = {
  resolve(given, givenContext, next) {
    const [specifier, context] = unwrap(given, givenContext);
    try {
      return isImport(context) ? inLatestEdition(next(specifier, context)) : next(specifier, context);
    } catch (error) {
      for (const other of isImport(context) ? otherNamesFor(specifier) : []) {
        try {
          return inLatestEdition(next(other, context));
        } catch {
          // The first failure is the one to report.
        }
      }
      throw error;
    }
  },
  load: (url, context, next) => (isImport(context) && loadIfTypeScript(url)) || next(url, context),
};

export function registerInThisThread(): void {
  // Node 20's types lack `registerHooks`.
  (Module as unknown as { registerHooks(hooks: object): void }).registerHooks(SAME_THREAD_HOOKS);
}

function isImport({ conditions }: Context): boolean {
  return [...conditions].includes("import");
}

type FindPath = (request: string, paths: string[] | null, ...rest: unknown[]) => unknown;

/** Node remembers each package.json that it did not find, and would misread a package installed later. */
export function searchOnlyWherePresent(): void {
  const loader = Module as unknown as { _findPath: FindPath };
  const findPath = loader._findPath;
  loader._findPath = (request, paths, ...rest) => {
    const name = packageOf(request);
    if (!name || !paths) return findPath(request, paths, ...rest);
    const holdsIt = (folder: string) =>
      ["", ".js", ".json", ".node"].some((ending) => existsSync(join(folder, name + ending)));
    return findPath(request, paths.filter(holdsIt), ...rest);
  };
}

export function packageOf(specifier: string): string | undefined {
  return isAbsolute(specifier) ? undefined : /^(@[^/]+\/)?[^./#][^/:]*(?=\/|$)/.exec(specifier)?.[0];
}
