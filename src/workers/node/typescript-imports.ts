/** Lets `import` load TypeScript files, by the names that TypeScript allows for them. */
import { readFileSync } from "node:fs";
import Module from "node:module";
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

/** Unlike the hooks in a thread, these see `require` too, which has its own way. */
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
  // Node 20's types lack it.
  (Module as unknown as { registerHooks(hooks: object): void }).registerHooks(SAME_THREAD_HOOKS);
}

function isImport({ conditions }: Context): boolean {
  return [...conditions].includes("import");
}
