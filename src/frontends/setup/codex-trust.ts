/** Codex runs a hook only once the person has trusted it there. This reads their answer, and never gives one for them. */
import { sha256 } from "../../core/ids.ts";
import { canonical } from "../../core/paths.ts";
import { isTable, type Table, tableAt } from "./format.ts";
import { handlersOf, isOurs } from "./hook-entries.ts";

export const TRUST_STEP = "In Codex, trust and turn on Sessionwell's hooks with /hooks.";

/** Why Codex does not run all of Sessionwell's hooks in the file at `path`, if it does not. */
export function whyUnused(path: string, hooks: Table, config: Table): string | undefined {
  const features = tableAt(config, "features");
  if ((features.hooks ?? features.codex_hooks) === false) return "features.hooks is off in its config.toml";
  const states = tableAt(tableAt(config, "hooks"), "state");
  for (const [event, groups] of Object.entries(tableAt(hooks, "hooks"))) {
    const name = event.replaceAll(/(?<=.)[A-Z]/g, "_$&").toLowerCase();
    for (const [place, group] of Array.isArray(groups) ? groups.entries() : []) {
      const index = handlersOf(group).findIndex(isOurs);
      if (index < 0) continue;
      const keys = [path, canonical(path)].map((file) => `${file}:${name}:${place}:${index}`);
      const state = keys.map((key) => states[key]).find(isTable) ?? {};
      if (state.trusted_hash !== hashOf(name, group.hooks[index])) return "its hooks are not trusted yet";
      if (state.enabled === false) return `its ${event} hook is turned off`;
    }
  }
  return undefined;
}

/** Codex hashes a hook as JSON with sorted keys. */
function hashOf(event_name: string, { command, timeout, type }: Table): string {
  return `sha256:${sha256(JSON.stringify({ event_name, hooks: [{ async: false, command, timeout, type }] }))}`;
}
