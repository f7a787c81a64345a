/** The one way to a lasting grant, whether the person answers `sessionwell allow` or their client's dialog. */

import { existsSync, lstatSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { attempt, messageOf, Refusal } from "../../core/errors.ts";
import { trueName } from "../../core/letter-case.ts";
import { expandTilde, isFolder, isWithin } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { quote } from "../../core/text.ts";
import { prepareHome } from "../../infra/home/home.ts";
import { GrantStore } from "../grants/grant-store.ts";
import {
  formatEndpoint,
  GRANT_KINDS,
  type Grant,
  parseEndpoint,
  parseVariableName,
} from "../grants/grants.ts";
import { makeGrantedFolder, nearestExisting } from "../grants/new-folders.ts";
import { explain } from "./grant-wording.ts";
import { dangerOf } from "./separation.ts";

const FILE_NAME = /.\.[a-z][a-z\d]{0,6}$/i;

export interface WantedGrant {
  kind: string;
  value?: string | undefined;
  /** Null for every project. */
  project: string | null;
}

export interface ProposedGrant {
  grant: Grant;
  /** What the person must be shown before they answer, a sentence or two a line. */
  explanation: string[];
  /** Whether the project has this very grant already. */
  readonly isGiven: boolean;
  /** Stores the grant. `saved` is a variable's value. */
  give(saved?: string): Promise<void>;
}

/** The words of a grant are wrong, whatever this machine has. */
export class MalformedGrant extends Refusal {
  constructor(message: string) {
    super("validation", message, "Name it as in: read PATH, write PATH, net HOST:PORT, env NAME or gpu.");
  }
}

/** Checks and words a grant, and changes nothing. `saves` says that `give` will get a variable's value. */
export async function proposeGrant(
  settings: Settings,
  wanted: WantedGrant,
  saves = false,
): Promise<ProposedGrant> {
  const grant = parseGrant(settings, wanted);
  if (grant.kind === "read" || grant.kind === "write") {
    requireGrantable(settings, grant);
    if (!existsSync(grant.value)) requireNewFolder(grant.value, wanted.value ?? "");
    if (!existsSync(grant.value) && grant.kind === "write") grant.makesFolder = true;
  }
  if (settings.cluster) requireApartFromServices(settings, grant);
  const give = async (saved?: string) => {
    if (grant.makesFolder) makeGrantedFolder(grant.value);
    if (saved !== undefined) grant.saved = saved;
    prepareHome(settings);
    await new GrantStore(settings.home).add(grant);
  };
  return {
    grant,
    explanation: await explain(settings, grant, saves),
    give,
    get isGiven() {
      const given = new GrantStore(settings.home).forProject(grant.project);
      return given.some(({ kind, value }) => kind === grant.kind && value === grant.value);
    },
  };
}

export function parseGrant(
  { userHome }: Settings,
  { kind: kindGiven, value: text = "", project }: WantedGrant,
): Grant {
  const kind = GRANT_KINDS.find((known) => known === kindGiven);
  if (!kind) throw new MalformedGrant(`The kinds of grant are ${GRANT_KINDS.join(", ")}.`);
  const grant: Grant = { kind, value: "", project, granted_at: new Date().toISOString() };
  if (kind === "gpu") return grant;
  if (text === "") throw new MalformedGrant(`Say what: ${kind} takes a value.`);
  if (kind === "read" || kind === "write") {
    if (text.includes("\0")) throw new MalformedGrant("A path holds no null byte.");
    const path = resolve(expandTilde(text, userHome));
    const value = trueName(path);
    return { ...grant, value, alias: path === value ? undefined : path };
  }
  try {
    return {
      ...grant,
      value: kind === "net" ? formatEndpoint(parseEndpoint(text)) : parseVariableName(text),
    };
  } catch (error) {
    // The value is not repeated, since NAME=VALUE or a URL may hold a password.
    throw new MalformedGrant(`That cannot be granted: ${messageOf(error)}.`);
  }
}

function requireGrantable({ namedHome: home }: Settings, { kind, value }: Grant): void {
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
}

function requireNewFolder(path: string, asWritten: string): void {
  const { existing, missing } = nearestExisting(path);
  const isLink = attempt(() => lstatSync(missing).isSymbolicLink());
  if (isLink || !isFolder(existing)) {
    const why = isLink ? `${missing} is a link that leads nowhere` : `${existing} is not a folder`;
    throw new Refusal("not_found", `There is no ${quote(path)}, and ${why}.`, "Name the real path.");
  }
  if (FILE_NAME.test(basename(path)) && !asWritten.endsWith("/")) {
    throw new Refusal(
      "not_found",
      `There is no ${quote(path)}, and only a folder can be granted before it exists.`,
      `Check the spelling, make the file first, or grant ${dirname(path)}. If it is to be a folder, end it with a slash.`,
    );
  }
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
