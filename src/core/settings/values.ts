/** Throws what completes "SESSIONWELL_X is ..., but". */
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
