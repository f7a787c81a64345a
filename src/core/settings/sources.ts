import { messageOf, SettingError } from "../errors.ts";
import { quote } from "../text.ts";
import { readConfig } from "./config-json.ts";

const MAY_HOLD_SECRETS = ["database_url", "nats_url", "s3_url"];

/** Reads and parses one setting. Gives undefined for a setting that is given nowhere. */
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

/** Parses a setting's value. Its error's message completes "SESSIONWELL_X is ..., but". */
export type Parse<T> = (value: unknown) => T;

// Node's timers overflow a little above 24 days.
export const MOST_SECONDS = 2_000_000; // @limit settingSeconds

export function oneOf<const Choice extends string>(...choices: Choice[]): Parse<Choice> {
  return (value) => {
    const choice = choices.find((known) => known === String(value).trim().toLowerCase());
    if (choice === undefined) throw new Error(`it must be one of ${choices.join(", ")}`);
    return choice;
  };
}

export function listOf(parse: (text: string) => string): Parse<string[]> {
  return (value) => [
    ...new Set(
      String(value)
        .split(/[\s,]+/)
        .filter(Boolean)
        .map(parse),
    ),
  ];
}

export function wholeNumber(least: number, most: number): Parse<number> {
  return (value) => {
    const number = /^\d+$/.test(String(value).trim()) ? Number(value) : Number.NaN;
    if (number >= least && number <= most) return number;
    throw new Error(`it must be a whole number from ${least} to ${most}`);
  };
}
