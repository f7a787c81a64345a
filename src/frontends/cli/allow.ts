import { existsSync } from "node:fs";
import { Refusal } from "../../core/errors.ts";
import { isWithin } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { ago } from "../../core/text.ts";
import { GrantStore } from "../../runtime/grants/grant-store.ts";
import type { Grant } from "../../runtime/grants/grants.ts";
import { phrase } from "../../runtime/local/grant-wording.ts";
import { MalformedGrant, parseGrant, proposeGrant, type WantedGrant } from "../../runtime/local/granting.ts";
import { askUnseen, confirm, EXIT, type JsonOption, printable, table, UsageError } from "./terminal.ts";

// The kernel refuses to start a program with a longer variable.
const LONGEST_VALUE = 100_000; // @limit savedValueBytes

export async function allow(
  settings: Settings,
  wanted: WantedGrant,
  options: JsonOption & { yes?: boolean; save?: boolean },
): Promise<void> {
  const { grant, explanation, give } = await asUsage(() => proposeGrant(settings, wanted, options.save));
  (options.json ? console.error : console.log)(printable(explanation.join("\n")));
  const isGranted = options.yes || (await confirm("Allow it?"));
  if (isGranted) await give(options.save ? await valueToSave(grant.value) : undefined);
  else process.exitCode = EXIT.failure;
  if (options.json) console.log(JSON.stringify({ ok: isGranted, grant: shown(grant) }));
  else if (isGranted)
    console.log("Granted. A live session has it from its next run, and keeps its variables.");
  else
    console.log(
      `Nothing was granted.${process.stdin.isTTY ? "" : " With no terminal to ask on, pass --yes."}`,
    );
}

export function list(settings: Settings, project: string | null, options: JsonOption): void {
  const store = new GrantStore(settings.home);
  const grants = project ? store.forProject(project) : store.all();
  const rows = grants.map(({ kind, value, saved, project, granted_at }) => [
    kind,
    `${value}${saved === undefined ? "" : " (value saved)"}${value.startsWith("/") && !existsSync(value) ? " (does not exist)" : ""}`,
    project ?? "all",
    ago(granted_at),
  ]);
  if (options.json) console.log(JSON.stringify({ ok: true, grants: grants.map(shown) }));
  else if (rows.length === 0)
    console.log("No lasting grants. `sessionwell allow --help` says how to give one.");
  else console.log(table(["KIND", "VALUE", "PROJECT", "GRANTED"], rows));
}

export async function revoke(settings: Settings, wanted: WantedGrant, options: JsonOption): Promise<void> {
  const named = await asUsage(() => parseGrant(settings, wanted));
  const store = new GrantStore(settings.home);
  const isNamed = ({ kind, value, alias }: Grant) =>
    kind === named.kind &&
    [value, alias].some((path) => path !== undefined && [named.value, named.alias].includes(path));
  const revoked = store
    .all()
    .filter((grant) => isNamed(grant) && (!named.project || grant.project === named.project));
  if (revoked.length === 0) {
    throw new Refusal(
      "not_found",
      `There is no lasting grant to ${phrase(named)}${named.project ? ` for ${named.project} alone` : ""}.`,
      "`sessionwell allow list` shows them. What a setting gave stays with the sessions that started under it.",
    );
  }
  for (const grant of revoked) await store.remove(grant);
  const covers = ({ kind, value }: Grant) =>
    (kind === named.kind || (kind === "write" && named.kind === "read")) && isWithin(named.value, value);
  const remaining = (named.project ? store.forProject(named.project) : store.all()).filter(covers);
  if (options.json)
    return console.log(
      JSON.stringify({ ok: true, revoked: revoked.map(shown), remaining: remaining.map(shown) }),
    );
  console.log(printable(`Revoked the grant to ${phrase(named)}. A live session loses it at its next run.`));
  for (const grant of remaining)
    console.log(printable(`Code in ${grant.project ?? "every project"} may still ${phrase(grant)}.`));
}

/** Wrong words are a usage error, with its own exit code. */
async function asUsage<T>(work: () => T): Promise<Awaited<T>> {
  try {
    return await work();
  } catch (error) {
    throw error instanceof MalformedGrant ? new UsageError(error.message) : error;
  }
}

async function valueToSave(name: string): Promise<string> {
  const value = process.env[name] ?? (await askUnseen(`The value of ${name}: `));
  if (value !== "" && !value.includes("\0") && Buffer.byteLength(value) <= LONGEST_VALUE) return value;
  throw new Refusal(
    "validation",
    `Nothing was granted: the value of ${name} must be text of 1 to ${LONGEST_VALUE} bytes.`,
    "Export it in this shell, type it at the prompt, or pipe it in.",
  );
}

function shown({ saved, alias: _, makesFolder: __, ...grant }: Grant): object {
  return { ...grant, ...(grant.kind === "env" && { saved: saved !== undefined }) };
}
