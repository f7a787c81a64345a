import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import type { Client } from "./clients.ts";
import type { Table } from "./format.ts";
import { ourHooksIn, wordsOf } from "./hook-entries.ts";
import { entryIn } from "./server-entry.ts";
import { peek, usesPlugin } from "./steps.ts";

export interface Registration {
  name: string;
  /** A program that the client's entry or hooks name, and that is no longer there. */
  gone?: string;
}

export function registrationsIn(clients: Client[]): Registration[] {
  return clients.flatMap((client) => {
    const entry = peek(client.servers, (all) => entryIn(all, client.servers));
    const hooks = (client.hooks && peek(client.hooks, ourHooksIn)) ?? [];
    const programs = [...programsOf(entry ?? {}), ...hooks.flatMap((hook) => wordsOf(hook).slice(0, 2))];
    const gone = programs.find((path) => isAbsolute(path) && !existsSync(path));
    const isPlugged = usesPlugin(client);
    return entry || isPlugged || gone ? [{ name: client.name + (isPlugged ? " (plugin)" : ""), gone }] : [];
  });
}

function programsOf({ command, args }: Table): string[] {
  return [command, Array.isArray(args) ? args[0] : ""].map(String);
}
