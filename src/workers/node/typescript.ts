import { type Options, transformSync } from "@swc/wasm-typescript";

export interface Transformed {
  code: string;
  /** The source map is absent where no code has moved. */
  map?: string;
}

interface SwcError {
  code?: string;
  message?: string;
  startLine?: number;
  startColumn?: number;
}

// An enum that is declared again replaces the old one.
const ADDS_TO_OLD_ENUM = /^\}\(\S+ \|\| \{\}\);$/gm;

export function transformCell(source: string): Transformed {
  try {
    return transform(source, { mode: "strip-only" });
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    // Enums, namespaces and parameter properties need new code. A later cell may use any import.
    const { code, map } = transform(source, {
      mode: "transform",
      sourceMap: true,
      transform: { verbatimModuleSyntax: true },
    });
    return { code: code.replace(ADDS_TO_OLD_ENUM, "}({});"), map };
  }
}

export function transformFile(source: string, filename: string): string {
  const { code, map = "" } = transform(source, { mode: "transform", sourceMap: true, filename });
  return `${code}\n//# sourceMappingURL=data:application/json;base64,${Buffer.from(map).toString("base64")}`;
}

function transform(source: string, options: Options): Transformed {
  try {
    return transformSync(source, options);
  } catch (thrown) {
    if (thrown instanceof Error) throw thrown;
    const { message = String(thrown), startLine: line = 1, startColumn: column = 0 } = thrown as SwcError;
    if (options.filename) throw new SyntaxError(`${message} (${options.filename}:${line})`);
    throw Object.assign(new SyntaxError(message), { loc: { line, column } });
  }
}
