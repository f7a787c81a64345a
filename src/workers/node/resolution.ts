/** Changes how Node finds modules: TypeScript files by the names that tsc allows, and packages installed late. */
import { existsSync, readFileSync } from "node:fs";
import Module from "node:module";
import { isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { withTransformer } from "./transformer.ts";

interface Context {
  conditions: Iterable<string>;
}

type Hook = (name: string, context: Context, next: (name: string, context: Context) => object) => object;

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
  resolve(specifier, context, next) {
    try {
      return next(specifier, context);
    } catch (error) {
      for (const other of isImport(context) ? otherNamesFor(specifier) : []) {
        try {
          return next(other, context);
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
