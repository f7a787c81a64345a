import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { messageOf, Refusal } from "../../core/errors.ts";
import { canonical, expandTilde, isWithin } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { ago, quote } from "../../core/text.ts";
import { prepareHome } from "../../infra/home/home.ts";
import { GrantStore } from "../../runtime/grants/grant-store.ts";
import {
  formatEndpoint,
  GRANT_KINDS,
  type Grant,
  parseEndpoint,
  parseVariableName,
} from "../../runtime/grants/grants.ts";
import { dangerOf } from "../../runtime/local/separation.ts";
import { explain, phrase } from "./allow-wording.ts";
import { askUnseen, confirm, EXIT, type JsonOption, printable, table, UsageError } from "./terminal.ts";

// The kernel refuses to start a program with a longer variable.
const LONGEST_VALUE = 100_000; // @limit savedValueBytes

interface Wanted {
  kind: string;
  value: string | undefined;
  project: string | null;
}

export async function allow(
  settings: Settings,
  wanted: Wanted,
  options: JsonOption & { yes?: boolean; save?: boolean },
): Promise<void> {
  const grant = grantFrom(settings, wanted);
  if (grant.kind === "read" || grant.kind === "write") requireGrantable(settings, grant);
  const explanation = await explain(settings, grant, options.save ?? false);
  if (settings.cluster) {
    requireApartFromServices(settings, grant);
    explanation.push(
      `In a cluster it holds only on the device whose home is ${settings.home}. Repeat it on each.`,
    );
  }
  (options.json ? console.error : console.log)(printable(explanation.join("\n")));
  const isGranted = options.yes || (await confirm("Allow it?"));
  if (isGranted) {
    if (options.save) grant.saved = await valueToSave(grant.value);
    prepareHome(settings);
    await new GrantStore(settings.home).add(grant);
  } else process.exitCode = EXIT.failure;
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
    saved === undefined ? value : `${value} (value saved)`,
    project ?? "all",
    ago(granted_at),
  ]);
  if (options.json) console.log(JSON.stringify({ ok: true, grants: grants.map(shown) }));
  else if (rows.length === 0)
    console.log("No lasting grants. `sessionwell allow --help` says how to give one.");
  else console.log(table(["KIND", "VALUE", "PROJECT", "GRANTED"], rows));
}

export async function revoke(settings: Settings, wanted: Wanted, options: JsonOption): Promise<void> {
  const named = grantFrom(settings, wanted);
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

function grantFrom({ userHome }: Settings, { kind: kindGiven, value: text = "", project }: Wanted): Grant {
  const kind = GRANT_KINDS.find((known) => known === kindGiven);
  if (!kind) throw new UsageError(`The kinds of grant are ${GRANT_KINDS.join(", ")}.`);
  const grant: Grant = { kind, value: "", project, granted_at: new Date().toISOString() };
  if (kind === "gpu") return grant;
  if (text === "") throw new UsageError(`Say what: ${kind} takes a value.`);
  if (kind === "read" || kind === "write") {
    const path = resolve(expandTilde(text, userHome));
    const value = canonical(path);
    return { ...grant, value, alias: path === value ? undefined : path };
  }
  try {
    return {
      ...grant,
      value: kind === "net" ? formatEndpoint(parseEndpoint(text)) : parseVariableName(text),
    };
  } catch (error) {
    // The value is not repeated, since NAME=VALUE or a URL may hold a password.
    throw new UsageError(`That cannot be granted: ${messageOf(error)}.`);
  }
}

function requireGrantable({ home }: Settings, { kind, value }: Grant): void {
  // Whoever can rename a folder above the home can put another home in its place.
  if (isWithin(value, home) || (kind === "write" && isWithin(home, value))) {
    throw new Refusal(
      "permission_denied",
      `Sessionwell's own home, ${home}, can never be granted, and neither can writing above it.`,
      "Name a folder beside it. To get files out of a session, use `sessionwell cp`.",
    );
  }
  if (["/proc", "/dev"].some((own) => isWithin(value, own)))
    throw new Refusal(
      "validation",
      `${value} is the kernel's, and the sandbox has its own.`,
      "For a GPU, use `sessionwell allow gpu`.",
    );
  if (!existsSync(value))
    throw new Refusal("not_found", `There is no ${quote(value)}.`, "Name a file or folder that exists.");
}

/** A device with such a grant would run no code at all. */
function requireApartFromServices(settings: Settings, grant: Grant): void {
  const has = dangerOf(settings, grant);
  if (!has) return;
  throw new Refusal(
    "permission_denied",
    `That cannot be granted in a cluster, since code would have ${has}.`,
    "Grant data, services and variables that are apart from Sessionwell's own.",
  );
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

function shown({ saved, alias: _, ...grant }: Grant): object {
  return { ...grant, ...(grant.kind === "env" && { saved: saved !== undefined }) };
}
