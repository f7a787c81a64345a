import { Refusal } from "../core/errors.ts";
import { quote } from "../core/text.ts";
import type { WorkerName } from "./descriptors.ts";
import { RUN_ONCE, type RunOnceLanguage } from "./run-once.ts";

const STATEFUL = {
  python3: { worker: "python3", aliases: ["python", "py"] },
  node: { worker: "node", aliases: ["javascript", "js"] },
  typescript: { worker: "node", aliases: ["ts"] },
  bash: { worker: "bash", aliases: ["sh", "shell"] },
} satisfies Record<string, { worker: WorkerName; aliases: string[] }>;
const RUN_ONCE_WORKER: WorkerName = "commands";

export type StatefulLanguage = keyof typeof STATEFUL;
export type Language = StatefulLanguage | RunOnceLanguage;

export const ALL_LANGUAGES: Record<Language, { aliases?: readonly string[] }> = { ...STATEFUL, ...RUN_ONCE };
export const LANGUAGES = Object.keys(ALL_LANGUAGES) as Language[];
export const DEFAULT_LANGUAGE: Language = "python3";

export function keepsState(language: string): language is StatefulLanguage {
  return Object.hasOwn(STATEFUL, language);
}

export function workerOf(language: string): WorkerName {
  return keepsState(language) ? STATEFUL[language].worker : RUN_ONCE_WORKER;
}

/** An unknown name is left as it is, for `languageNamed` to refuse. */
export function usualName(name: string): string {
  const wanted = name.toLowerCase();
  return (
    LANGUAGES.find((known) => known === wanted || ALL_LANGUAGES[known].aliases?.includes(wanted)) ?? name
  );
}

export function languageNamed(name: string): Language {
  const language = LANGUAGES.find((known) => known === name);
  if (language) return language;
  throw new Refusal(
    "validation",
    `There is no language ${quote(name)} here.`,
    `Use one of ${LANGUAGES.join(", ")}. In bash you can run any other program that is installed.`,
  );
}
