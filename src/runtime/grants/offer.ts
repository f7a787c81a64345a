import type { GrantStore } from "./grant-store.ts";

/** The values of the granted variables. A server hands them to a supervisor, which keeps them in memory. */
export type Offer = Record<string, string>;

export function offerFrom(env: NodeJS.ProcessEnv, fromSettings: string[], store: GrantStore): Offer {
  const names = [
    ...fromSettings,
    ...store.all().flatMap(({ kind, value }) => (kind === "env" ? [value] : [])),
  ];
  return Object.fromEntries(names.flatMap((name) => (env[name] === undefined ? [] : [[name, env[name]]])));
}
