import { readFileSync } from "node:fs";
import { writeDurably } from "../durable.ts";
import { errnoOf, messageOf, SettingError } from "../errors.ts";
import { canonical } from "../paths.ts";
import { smallText } from "../small-files.ts";
import { quote } from "../text.ts";
import type { Parse } from "./values.ts";

const MAY_HOLD_SECRETS = ["database_url", "nats_url", "s3_url"];
const CONFIG_VERSION = 1;

/** Undefined for a setting that is given nowhere. */
export type Read<Key extends string> = <T>(key: Key, parse: Parse<T>) => T | undefined;

export function flagOf(key: string): string {
  return `--${key.replaceAll("_", "-")}`;
}

/** A flag comes before a variable, and a variable before the file. */
export function settingReader(
  flags: Partial<Record<string, string>>,
  env: NodeJS.ProcessEnv,
  configPath: string,
  configKeys: string[],
): Read<string> {
  const config = readConfig(configPath, configKeys);
  return (key, parse) => {
    const variable = `SESSIONWELL_${key.toUpperCase()}`;
    const sources: [string, unknown][] = [
      [flagOf(key), flags[key]],
      [variable, env[variable]],
      [`"${key}" in ${configPath}`, config[key]],
    ];
    const [source, value] = sources.find(([, given]) => (given ?? "") !== "") ?? [];
    try {
      return source === undefined ? undefined : parse(value);
    } catch (error) {
      const shown = MAY_HOLD_SECRETS.includes(key) ? "set" : quote(String(value));
      throw new SettingError(`${source} is ${shown}, but ${messageOf(error)}.`);
    }
  };
}

/** The file has been read by now, so it is missing or sound. */
export async function saveSetting(configPath: string, key: string, value: string): Promise<void> {
  const config = JSON.parse(smallText(configPath).trim() || "{}");
  if (config[key] === value) return;
  const text = JSON.stringify({ version: CONFIG_VERSION, ...config, [key]: value }, null, 2);
  await writeDurably(canonical(configPath), `${text}\n`);
}

function readConfig(path: string, keys: string[]): Record<string, unknown> {
  let config: unknown;
  try {
    config = JSON.parse(readFileSync(path, "utf8").trim() || "{}");
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return {};
    if (errnoOf(error) === "ENOTDIR") throw new SettingError(`SESSIONWELL_HOME is not a folder: ${path}`);
    // The parser quotes the text round a fault, which may be a password.
    throw new SettingError(
      `${path} cannot be read: ${messageOf(error).replace(/, (\.\.\.)?".*/s, " in JSON")}`,
    );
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
