/** Turns what a cell throws into text, with the cell's own lines and none of the worker's frames. */

import type { SourceMap } from "node:module";
import { inspect, types } from "node:util";
import { attempt } from "../../core/errors.ts";
import type { ErrorLine, SuspectedLimit } from "../protocol.ts";
import { packageOf } from "./resolution.ts";
import { withoutEdition } from "./saving/format.ts";
import { shortened } from "./streams.ts";
import { WeakValues } from "./weak-values.ts";

const FRAMES_SHOWN = 10;
const LIMIT_BY_CODE: Record<string, SuspectedLimit> = {
  ENOMEM: "memory",
  ERR_MEMORY_ALLOCATION_FAILED: "memory",
  EFBIG: "disk",
  ENOSPC: "device_full",
  EAGAIN: "processes",
  ERR_WORKER_INIT_FAILED: "processes",
};

export class Traces {
  private readonly maps = new WeakValues<string, SourceMap>();

  constructor(importer: string) {
    const format = Error.prepareStackTrace ?? ((error, sites) => [error, ...sites].join("\n    at "));
    const isOurs = (file: string) => file.startsWith(__dirname) || file === importer;
    // The worker's own frames count against the limit too.
    Error.stackTraceLimit = 2 * FRAMES_SHOWN;
    Error.prepareStackTrace = (error, sites) => {
      const files = sites.map((site) => site.getFileName() ?? "");
      // What leads up to the user's outermost frame is ours, or Node's on our behalf.
      const end = files.findLastIndex((file) => file && !isOurs(file) && !file.startsWith("node:")) + 1;
      const kept = sites.filter((_, at) => at < end && !isOurs(files[at] ?? ""));
      return this.inOwnLines(format(error, kept));
    };
  }

  /** `map` leads from the code that runs as `cell` to the TypeScript that was sent. The caller keeps it alive. */
  follow(cell: string, map: SourceMap): void {
    this.maps.set(cell, map);
  }

  inOwnLines(stack: string): string {
    return stack.replace(/(<cell \d+>):(\d+):(\d+)/g, (place, cell, line, column) => {
      const entry = this.maps.get(cell)?.findEntry(line - 1, column - 1);
      const isKnown = entry && "originalLine" in entry;
      return isKnown ? `${cell}:${entry.originalLine + 1}:${entry.originalColumn + 1}` : place;
    });
  }
}

/** An error from the import hooks' thread is no native error, and only inherits from `Error`. */
export function isError(thrown: unknown): thrown is Error {
  return types.isNativeError(thrown) || (!types.isProxy(thrown) && thrown instanceof Error);
}

export function describeFailure(thrown: unknown, canInstall: boolean): string {
  try {
    if (!isError(thrown)) return `Uncaught ${inspect(thrown)}`;
    const missing = missingPackage(thrown);
    if (!missing)
      return withoutEdition(thrown.stack?.includes("\n    at ") ? inspect(thrown) : withoutBrackets(thrown));
    const frames = thrown.stack?.split("\n").filter((line) => /^ +at (?!.*\bnode:)/.test(line)) ?? [];
    const remedy = canInstall
      ? `To get it, call install_package with language "node" and package "${missing}".`
      : "Ask the person to install it in the project.";
    return [`Error: Cannot find package '${missing}'`, ...frames.map(withoutEdition), remedy].join("\n");
  } catch {
    return "Uncaught: a value that cannot be shown";
  }
}

export function errorLine(thrown: unknown, canInstall: boolean): ErrorLine {
  const named = () =>
    isError(thrown) ? [`${thrown.name}`, `${thrown.message}`] : ["Uncaught", inspect(thrown)];
  const [name = "Uncaught", message = ""] = attempt(named)?.map(shortened) ?? [];
  return { output: "error", name, message, traceback: `${shortened(describeFailure(thrown, canInstall))}\n` };
}

/** `inspect` puts an error that has no frames in brackets. */
function withoutBrackets(error: Error): string {
  return inspect(error).replace(`[${error.stack}]`, () => String(error.stack));
}

function missingPackage({ code, message }: NodeJS.ErrnoException): string | undefined {
  if (code !== "MODULE_NOT_FOUND" && code !== "ERR_MODULE_NOT_FOUND") return undefined;
  return packageOf(/^Cannot find (?:package|module) '([^']+)'/.exec(message)?.[1] ?? "");
}

/** Names the limit that an exception may stand for. The supervisor has the last word. */
export function limitBehind(thrown: unknown): SuspectedLimit | undefined {
  if (!types.isNativeError(thrown)) return undefined;
  const own = (key: string) => String(Object.getOwnPropertyDescriptor(thrown, key)?.value);
  const isMemory = /allocation failed|could not allocate memory/i.test(own("message"));
  return isMemory ? "memory" : LIMIT_BY_CODE[own("code")];
}

/** Adds to a parser's error the line that it is about. */
export function quoteSyntaxError(error: unknown, cell: string, source: string): unknown {
  const { loc, message } = error as Error & { loc?: { line: number; column: number } };
  if (!loc) return error;
  const from = Math.max(0, loc.column - 80);
  const line = source.split(/\r\n?|\n/)[loc.line - 1]?.slice(from, loc.column + 80) ?? "";
  const quoted = new SyntaxError(message.replace(/ \(\d+:\d+\)$/, ""));
  const place = `    at ${cell}:${loc.line}:${loc.column + 1}`;
  quoted.stack = [quoted, place, line, "^".padStart(loc.column - from + 1)].join("\n");
  return quoted;
}
