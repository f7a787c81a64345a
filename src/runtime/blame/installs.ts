import { closeSync, constants, existsSync, fstatSync, readSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../core/errors.ts";
import type { Blocked, SessionRecord } from "../../device/device.ts";
import { Folder } from "../../infra/files/folder.ts";
import { type Evidence, linesMatching } from "./evidence.ts";

/** In the temp folder. `install_guard.py` adds a line of JSON for each package that it could not fetch. */
const NOTES_FILE = ".blocked-installs";
const MOST_NOTES_BYTES = 64 * 1024;
const MOST_NAMED = 10;
const MOST_AT_ONCE = 100;
const NAME = /^(@[\w.-]{1,100}\/)?[a-z\d][\w.-]{0,100}(\[[\w.,-]{1,100}\])?$/i;
const VERSION = /^[\w.*+!=<>~^|, -]{0,100}$/;
const COMMAND =
  /\b(pip[\d.]{0,5}|uv|poetry|pipenv|conda|mamba|micromamba|npm|pnpm|yarn|bun) +(?:install|add|i) +([^;&|#'"\\]*)/;
const ABSENT = "(uv|poetry|pipenv|conda|mamba|micromamba|npm|pnpm|yarn|bun)";
const NOT_FOUND = new RegExp(`\\b${ABSENT}: (?:command )?not found|No such file or directory: '${ABSENT}'`);
const TAKES_A_VALUE =
  /^(-[rcetinpf]|--(channel|name|prefix|file|target|registry|requirement|constraint|retries|group|filter|trusted-host|[\w-]*(index-url|timeout|binary|dir)))$/;

export interface WantedInstall {
  language: "python3" | "node";
  package: string;
  version?: string;
}

/** Reads and removes the notes. Code can write them too, so they decide only what is advised. */
export function takeBlockedInstalls(temp: string): WantedInstall[] {
  if (!existsSync(join(temp, NOTES_FILE))) return [];
  const text = attempt(() => Folder.open(temp).use(takeNotes)) ?? "";
  return text.split("\n").flatMap((line) => checked(attempt(() => JSON.parse(line)) ?? {}));
}

function takeNotes(folder: Folder): string {
  const fd = folder.openFile(NOTES_FILE, constants.O_RDONLY);
  try {
    unlinkSync(folder.pathOf(NOTES_FILE));
    const bytes = Buffer.alloc(MOST_NOTES_BYTES);
    return fstatSync(fd).isFile() ? bytes.toString("utf8", 0, readSync(fd, bytes)) : "";
  } finally {
    closeSync(fd);
  }
}

function checked({ language, package: name, version = "" }: Record<string, unknown>): WantedInstall[] {
  if (language !== "python3" && language !== "node") return [];
  if (typeof name !== "string" || !NAME.test(name) || typeof version !== "string") return [];
  return [{ language, package: name, ...(version && VERSION.test(version) && { version }) }];
}

/** For an installer that has no guard before it, or that is not on this machine, the code tells what was wanted. */
export function installsInCode({ code }: Evidence, absent?: string): WantedInstall[] {
  // `subprocess` takes a command as a list of words.
  return linesMatching(code.replace(/['"], ?['"]/g, " "), COMMAND)
    .reverse()
    .flatMap((line) => {
      const [, program = "", rest = ""] = (/^\s*#/.test(line) ? undefined : COMMAND.exec(line)) ?? [];
      // After `||` another installer has had its turn, and is judged by itself.
      if (absent && /\|\|.*\b(install|add|i)\b/.test(line)) return [];
      if (absent && program !== absent && !line.includes(`${absent} ${program}`)) return [];
      const language = /^(p?npm|yarn|bun)$/.test(program) ? "node" : "python3";
      return rest.split(/\s+/).flatMap((word, at, words) => {
        if (TAKES_A_VALUE.test(words[at - 1] ?? "") || /^\d*>/.test(word)) return [];
        const [, name, version] = /^(@?[^@=<>!~]+)(?:@|=(?!=))?(.*)$/.exec(word) ?? [];
        return checked({ language, package: name, version });
      });
    });
}

export function missedRegistry({ code, output }: Evidence, host: Blocked | undefined): boolean {
  if (host) return /^the network|pypi|pythonhosted|npmjs|yarnpkg|anaconda/.test(host.what);
  // With no retries, the first is all that pip says. Debian's and Homebrew's refuse before they try.
  const hasGivenUp = /\(from versions: none\)|error: externally-managed-environment/.test(output);
  return hasGivenUp && !/no-index|find-links|index-url/.test(code);
}

export function absentInstaller({ output }: Evidence): string | undefined {
  const [, ofShell, ofPython] = NOT_FOUND.exec(output) ?? [];
  return ofShell ?? ofPython;
}

export function blockedInstall(
  wanted: WantedInstall[],
  { sessionId, throwAway }: SessionRecord,
  canInstall: boolean,
): Blocked | undefined {
  const unique = [...new Map(wanted.map((one) => [`${one.language} ${one.package}`, one])).values()];
  if (unique.length === 0) return undefined;
  const shown = unique.slice(0, MOST_NAMED);
  const others = unique.length - shown.length;
  const names = `${shown.map((one) => one.package).join(", ")}${others > 0 ? ` and ${others} more` : ""}`;
  const what = `the install of ${names}, since code may not reach a registry`;
  if (!canInstall) return { what, remedy: `Ask the person to install ${names} for this session.` };
  const session_id = throwAway ? "SESSION_ID" : sessionId;
  const calls = [...new Set(unique.map(({ language }) => language))]
    .map((language) => {
      const all = unique.filter((one) => one.language === language).slice(0, MOST_AT_ONCE);
      const named = all.length === 1 ? all[0] : { language, packages: all.map(withVersion) };
      return `install_package ${JSON.stringify({ session_id, ...named })}`;
    })
    .join(", then ");
  const start = throwAway ? "Call session_start, then" : "Call";
  const next =
    unique.length > MOST_AT_ONCE
      ? "Run the code again for the others."
      : "Then run the code without its install command.";
  return { what, remedy: `${start} ${calls}. ${next}` };
}

function withVersion({ language, package: name, version }: WantedInstall): string {
  if (!version) return name;
  return language === "python3" && /^[=<>!~]/.test(version) ? name + version : `${name}@${version}`;
}
