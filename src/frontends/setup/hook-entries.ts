import { isDeepStrictEqual as same } from "node:util";
import { isTable, type Table, tableAt, unlessEmpty, unusable, withKey } from "./format.ts";

const SHELL_WORD = /(?:'[^']*'|"[^"]*"|\\.|[^\s'"\\;&|<>])+|\S|\n/g;
// This is matched against a command's words, one on each line. A command that does anything more is the user's
// own.
const OUR_COMMAND =
  /^(?:.+\n.*dist\/main\.js\nhook(?:\n--agent\n.+)?\n--home\n.+(?:\n2\n>\n\/dev\/null\n\|\n\|\ntrue)?|(?:npx\n(?:-y\n)?|.*\/)?sessionwell\nhook(?:\n--agent\n.+)?(?:\n--home\n.+)?)$/;

/**
 * Makes `wanted` the only hooks of Sessionwell's in an agent's settings. The user's own stay. With `keepsPlaces`, an
 * empty group stands in for one of ours that others follow.
 */
export function withHooks(settings: Table, wanted: Record<string, unknown[]>, keepsPlaces = false): Table {
  const before = tableAt(settings, "hooks");
  let hooks = before;
  for (const event of Object.keys({ ...before, ...wanted })) {
    const groups = before[event] ?? [];
    if (!Array.isArray(groups)) {
      if (event in wanted) throw unusable(`"hooks.${event}" is not a list`);
      continue;
    }
    const missing = [...(wanted[event] ?? [])];
    const places = groups.map((group) => {
      const index = missing.findIndex((ours) => same(ours, group));
      return index < 0 ? withoutOurs(group) : missing.splice(index, 1);
    });
    const last = places.findLastIndex((place) => place.length > 0);
    const kept = places.flatMap((place, at) => {
      if (place.length > 0) return place;
      return missing.shift() ?? (keepsPlaces && at < last ? { hooks: [] } : []);
    });
    const after = [...kept, ...missing];
    if (!same(after, groups)) hooks = withKey(hooks, event, unlessEmpty(after));
  }
  return hooks === before ? settings : withKey(settings, "hooks", unlessEmpty(hooks));
}

export function ourHooksIn(settings: Table): Table[] {
  return Object.values(tableAt(settings, "hooks")).flat().flatMap(handlersOf).filter(isOurs);
}

export function hasPlugin(settings: Table): boolean {
  return Object.entries(tableAt(settings, "enabledPlugins")).some(
    ([name, isEnabled]) => name.startsWith("sessionwell@") && isEnabled === true,
  );
}

function withoutOurs(group: unknown): unknown[] {
  const handlers = handlersOf(group);
  if (!handlers.some(isOurs)) return [group];
  const others = handlers.filter((handler) => !isOurs(handler));
  return others.length > 0 ? [{ ...(group as Table), hooks: others }] : [];
}

export function handlersOf(group: unknown): unknown[] {
  return isTable(group) && Array.isArray(group.hooks) ? group.hooks : [];
}

export function isOurs(handler: unknown): handler is Table {
  return isTable(handler) && OUR_COMMAND.test(wordsOf(handler).join("\n"));
}

/** Without `args`, a hook's command is a line for a shell. */
export function wordsOf({ command, args }: Table): string[] {
  if (Array.isArray(args)) return [command, ...args].map(String);
  const words = String(command).trim().match(SHELL_WORD) ?? [];
  return words.map((word) => word.replaceAll(/'([^']*)'|"([^"]*)"|\\(.)/g, "$1$2$3"));
}
