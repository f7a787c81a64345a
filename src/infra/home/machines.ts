/**
 * A home belongs to one machine. From another, its sockets look dead and its pids mean nothing, and a network's
 * locks cannot be trusted to tell when the first has left. So each further machine gets a home inside that one.
 */
import { renameSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { makeFolderWhole } from "../../core/durable.ts";
import { attempt, Refusal } from "../../core/errors.ts";
import { isOnLocalDisk, mayBeLentByHost } from "../../core/file-systems.ts";
import { entriesOf } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { outputOf } from "../processes/ps-listing.ts";

/** Holds one empty file, `local.HOST` or `shared.HOST`. A name cannot be read half written. */
export const OWNER_FOLDER = "machine-v1";
export const MACHINES_FOLDER = "machines";

type Homes = Pick<Settings, "home" | "namedHome">;

const MADE_UP_BY_DOCKER = /^[0-9a-f]{12}$/;
let macName: string | undefined;

function asFileName(machine: string): string {
  return machine.toLowerCase().replaceAll(/^\.|[^\w.-]/g, "_");
}

/** A container's host name changes at each rebuild, and a Mac's with its network. Neither may cost it its home. */
function thisMachine(home: string): string {
  const host = asFileName(hostname());
  if (MADE_UP_BY_DOCKER.test(host) && mayBeLentByHost(home)) return "container";
  if (process.platform !== "darwin" || isOnLocalDisk(home)) return host;
  macName ??= outputOf("scutil", ["--get", "LocalHostName"])?.trim();
  return macName ? asFileName(`${macName}.local`) : host;
}

function isThisMachine(machine: string, home: string): boolean {
  return machine === asFileName(hostname()) || machine === thisMachine(home);
}

function claimOn(home: string): { name: string; isLocal: boolean; machine: string } | undefined {
  for (const { name } of entriesOf(join(home, OWNER_FOLDER))) {
    const [, disk, machine] = /^(local|shared)\.(.*)/.exec(name) ?? [];
    if (machine !== undefined) return { name, isLocal: disk === "local", machine };
  }
  return undefined;
}

/** A home that was on a local disk, and still is, has only seen its machine renamed, or has been copied. */
function otherOwnerOf(home: string): string | undefined {
  const claim = claimOn(home);
  if (!claim || isThisMachine(claim.machine, home)) return undefined;
  return claim.isLocal && isOnLocalDisk(home) ? undefined : claim.machine;
}

export function homeOfThisMachine(namedHome: string): string {
  return otherOwnerOf(namedHome) === undefined
    ? namedHome
    : join(namedHome, MACHINES_FOLDER, thisMachine(namedHome));
}

/** Of two machines that come together, one wins and the other is refused. */
export function claimHome(home: string): void {
  const folder = join(home, OWNER_FOLDER);
  const isLocal = isOnLocalDisk(home);
  const ours = `${isLocal ? "local" : "shared"}.${thisMachine(home)}`;
  const before = claimOn(home);
  if (before?.name === ours) return;
  const claim = () => makeFolderWhole(folder, (draft) => writeFileSync(join(draft, ours), ""));
  // A full disk must still let its sessions be deleted.
  if (!before) isLocal ? attempt(claim) : claim();
  const owner = otherOwnerOf(home);
  if (owner !== undefined)
    throw new Refusal(
      "conflict",
      `The home ${home} belongs to the machine ${owner}, and two machines cannot use one home.`,
      `Give this machine a SESSIONWELL_HOME of its own. If nothing runs on ${owner} any more, delete ${folder} and start again. A container on a network share needs a fixed host name.`,
    );
  if (before) attempt(() => renameSync(join(folder, before.name), join(folder, ours)));
}

/** The other machines that keep sessions in the same folder. */
export function otherMachines({ namedHome }: Homes): string[] {
  const guests = entriesOf(join(namedHome, MACHINES_FOLDER)).filter((entry) => entry.isDirectory());
  const all = [otherOwnerOf(namedHome) ?? [], guests.map(({ name }) => name)].flat();
  return [...new Set(all)].filter((machine) => !isThisMachine(machine, namedHome));
}

/** Says where else a session may be. Undefined for a home that only this machine uses. */
export function elsewhereNote(homes: Homes): string | undefined {
  const others = otherMachines(homes);
  if (others.length === 0) return undefined;
  return `This machine shares ${homes.namedHome} with ${others.join(", ")}. Each keeps its own sessions, snapshots, handoffs and grants, which can be used only there.`;
}
