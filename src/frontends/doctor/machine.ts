/** What a bug report needs to know of the machine. */

import { existsSync } from "node:fs";
import { machine, release, tmpdir, type } from "node:os";
import { dirname } from "node:path";
import { build } from "../../core/build.ts";
import { smallText } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { literalPattern } from "../../core/text.ts";
import { clientsOf } from "../setup/clients.ts";
import { type Check, check, type Finding } from "./finding.ts";
import { describePlaces } from "./places.ts";
import { outputOf, versionOf, versionOfClient } from "./versions.ts";

const CHECKS: Record<string, (settings: Settings) => Finding | Promise<Finding>> = {
  sessionwell: () => ({ status: "ok", detail: build.version }),
  system: describeSystem,
  file_systems: describeFileSystems,
  places: describePlaces,
  git: checkGit,
  client_versions: describeClients,
};

export function checkMachine(settings: Settings): Promise<Check[]> {
  return Promise.all(Object.entries(CHECKS).map(([name, examine]) => check(name, () => examine(settings))));
}

async function describeSystem(): Promise<Finding> {
  const ofMac = (await outputOf("sw_vers", ["-productVersion"]))?.trim();
  const name = ofMac ? `macOS ${ofMac}` : /^PRETTY_NAME="?([^"\n]+)/m.exec(smallText("/etc/os-release"))?.[1];
  const user = process.getuid?.() === 0 ? "root" : "an ordinary user";
  const parts = [name, `${type()} ${release()}`, `${machine()} (Node is ${process.arch})`, `as ${user}`];
  return { status: "ok", detail: parts.filter(Boolean).join(", ") };
}

async function describeFileSystems({ home, project }: Settings): Promise<Finding> {
  const mounts = (await outputOf("mount", [])) ?? "";
  const places = Object.entries({ home, ...(project && { project }), temp: tmpdir() });
  const kinds = await Promise.all(places.map(([, path]) => fileSystemOf(path, mounts)));
  const detail = places.map(([place], index) => `${place} on ${kinds[index] ?? "an unknown one"}`).join(", ");
  return { status: kinds.some(Boolean) ? "ok" : "not checked", detail };
}

/** Linux lists a mount as "on /path type ext4 (", and macOS as "on /path (apfs,". The last one on a path shows. */
async function fileSystemOf(path: string, mounts: string): Promise<string | undefined> {
  if (!existsSync(path)) return fileSystemOf(dirname(path), mounts);
  const point = /[%-] +(\/.*)\n$/.exec((await outputOf("df", ["-P", path])) ?? "")?.[1];
  const listed = new RegExp(` on ${literalPattern(point ?? "")} (?:type |\\()([\\w.-]+)`, "g");
  return point && [...mounts.matchAll(listed)].at(-1)?.[1];
}

async function checkGit(): Promise<Finding> {
  const version = await versionOf("git");
  if (version) return { status: "ok", detail: version };
  return {
    status: "warn",
    detail: "No git runs here.",
    remedy: "Install git, for a handoff's facts of a repository.",
  };
}

async function describeClients(settings: Settings): Promise<Finding> {
  const found = clientsOf(settings, process.env, process.platform).filter(({ isFound }) => isFound);
  const named = found.map(
    async (client) => `${client.name} ${(await versionOfClient(client)) ?? "(version unknown)"}`,
  );
  return { status: "ok", detail: (await Promise.all(named)).join(", ") || "None found." };
}
