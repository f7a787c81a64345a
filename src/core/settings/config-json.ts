import { readFileSync } from "node:fs";
// The package's main file is UMD, whose imports a bundler cannot follow.
import { type ParseError, parse, printParseErrorCode } from "jsonc-parser/lib/esm/main.js";
import { errnoOf, messageOf, SettingError } from "../errors.ts";
import { quote } from "../text.ts";

export const CONFIG_VERSION = 1;
export const LENIENT_JSON = { allowTrailingComma: true, allowEmptyContent: true };

/**
 * Parses JSON that may have comments, trailing commas and a byte order mark. Text with no value gives an empty
 * object. A fault is named by its place and never quoted, since the text may hold a password.
 */
export function parseLenientJson(marked: string, refuse: (fault: string) => Error): unknown {
  const text = marked.replace(/^\ufeff/, "");
  const errors: ParseError[] = [];
  const value: unknown = parse(text, errors, LENIENT_JSON);
  const [fault] = errors;
  if (!fault) return value === undefined ? {} : value;
  const lines = text.slice(0, fault.offset).split("\n");
  const column = (lines.at(-1)?.length ?? 0) + 1;
  const reason = printParseErrorCode(fault.error).replaceAll(/\B[A-Z]/g, " $&");
  throw refuse(`it is not JSON at line ${lines.length}, column ${column} (${reason.toLowerCase()})`);
}

export function readConfig(path: string, keys: string[]): Record<string, unknown> {
  let config: unknown;
  try {
    config = parseLenientJson(readFileSync(path, "utf8"), (fault) => new Error(`${fault}.`));
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return {};
    if (errnoOf(error) === "ENOTDIR") throw new SettingError(`SESSIONWELL_HOME is not a folder: ${path}`);
    throw new SettingError(`${path} cannot be read: ${messageOf(error)}`);
  }
  if (typeof config !== "object" || config === null || Array.isArray(config)) {
    throw new SettingError(`${path} must hold one JSON object.`);
  }
  const { version = CONFIG_VERSION, ...values } = config as Record<string, unknown>;
  if (version !== CONFIG_VERSION) {
    throw new SettingError(
      `${path} has version ${version}, and this Sessionwell knows ${CONFIG_VERSION}. Upgrade it.`,
    );
  }
  const unknown = Object.keys(values).find((key) => !keys.includes(key));
  if (unknown === undefined) return values;
  throw new SettingError(`${path} has the unknown key ${quote(unknown)}. The keys are ${keys.join(", ")}.`);
}
