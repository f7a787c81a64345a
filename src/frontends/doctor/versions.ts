/** Finds the versions of the person's programs. None of the project's is run. */
import { execFile } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { attempt } from "../../core/errors.ts";
import { canonical, smallText } from "../../core/paths.ts";
import { Supplied } from "../../core/supplied.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { findTrustedProgram } from "../../runtime/programs/programs.ts";
import type { Client } from "../setup/clients.ts";

const ASK_MS = 5000;
const VERSION = /\d+\.\d+[\w.+-]*/;
// From a command's file: npm's layout and an editor's on macOS, and then an editor's on Linux.
const MANIFESTS = ["../package.json", "../../package.json", "../../resources/app/package.json"];

/** Undefined for a program that is absent or fails. */
export async function outputOf(name: string, args: string[], env = {}): Promise<string | undefined> {
  const program = findTrustedProgram(name, undefined, ["/sbin"]);
  if (!program) return undefined;
  const PATH = new Supplied().ownPath().join(":");
  return promisify(execFile)(program, args, { cwd: "/", env: { PATH, ...env }, timeout: ASK_MS }).then(
    ({ stdout }) => stdout,
    () => undefined,
  );
}

export async function versionOf(name: string, env = {}): Promise<string | undefined> {
  return VERSION.exec((await outputOf(name, ["--version"], env)) ?? "")?.[0];
}

/** An editor's command may open a window, so only an agent's is run. It gets a temporary HOME, where it writes. */
export async function versionOfClient({ name, program, hooks }: Client): Promise<string | undefined> {
  const written = inManifest(program) ?? inMacApplication(name);
  if (written || !hooks) return written;
  const HOME = mkdtempSync(join(tmpdir(), "sw-doctor-"));
  return versionOf(program, { HOME }).finally(() => removeTree(HOME));
}

function inManifest(program: string): string | undefined {
  const path = findTrustedProgram(program);
  return (path ? MANIFESTS : [])
    .map((manifest) => attempt(() => JSON.parse(smallText(join(canonical(path ?? ""), manifest)))))
    .find((manifest) => String(manifest?.name).toLowerCase().includes(program))?.version;
}

function inMacApplication(client: string): string | undefined {
  const name = { "Claude Desktop": "Claude", "VS Code": "Visual Studio Code" }[client] ?? client;
  const list = smallText(`/Applications/${name}.app/Contents/Info.plist`);
  return /CFBundleShortVersionString<\/key>\s*<string>([^<]+)/.exec(list)?.[1];
}
