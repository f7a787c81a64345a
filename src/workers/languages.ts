import { Refusal } from "../core/errors.ts";
import { quote } from "../core/text.ts";

const ALIASES = { python3: ["python", "py"] } as const;

export type Language = keyof typeof ALIASES;
export const LANGUAGES = Object.keys(ALIASES) as Language[];
export const DEFAULT_LANGUAGE: Language = "python3";

/** An unknown name is left as it is, for `languageNamed` to refuse. */
export function usualName(name: string): string {
  const wanted = name.toLowerCase();
  return LANGUAGES.find((known) => [known, ...ALIASES[known]].some((alias) => alias === wanted)) ?? name;
}

export function languageNamed(name: string): Language {
  const language = LANGUAGES.find((known) => known === name);
  if (language) return language;
  throw new Refusal(
    "validation",
    `There is no language ${quote(name)} here.`,
    `Use ${LANGUAGES.join(", ")}. In Python, a line such as !ls runs a shell command.`,
  );
}
