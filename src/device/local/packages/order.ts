import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Refusal, unless } from "../../../core/errors.ts";
import { canonical } from "../../../core/paths.ts";
import type { Settings } from "../../../core/settings.ts";
import type { Interpreter, WantedPackage } from "../../device.ts";
import { installRuntime } from "../installation.ts";
import { findProgram, isProgram, searchPath } from "../programs.ts";
import { OwnServices } from "../sandbox/own-services.ts";
import { sitePipConfig } from "./python-files.ts";

type Environment = Record<string, string>;

/** What a supervisor needs for one install. `env` holds credentials, so this is never stored. */
export interface InstallOrder extends WantedPackage {
  installer: "pip" | "uv" | "npm";
  /** pip's package folder, uv's program, or npm's script. */
  path: string;
  /** The script that is loaded into npm. */
  guard?: string;
  env: Environment;
}

const SHARED =
  /^(?:(?:https?|all|no)_proxy|SSL_(?:CERT_FILE|CERT_DIR|CLIENT_CERT)|(?:REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|NETRC|XDG_(?:CONFIG|DATA)_(?:HOME|DIRS))$/i;
const UV_INDEX_VARIABLE = /^UV_(?:DEFAULT_INDEX|(?:EXTRA_)?INDEX(?:_URL)?|FIND_LINKS|CONFIG_FILE)$/;
/** uv reads none of pip's settings. */
const UV_NAMES_FOR_PIP: Record<string, string[]> = {
  "index-url": ["UV_DEFAULT_INDEX"],
  "extra-index-url": ["UV_EXTRA_INDEX_URL"],
  "find-links": ["UV_FIND_LINKS"],
  "trusted-host": ["UV_INSECURE_HOST"],
  "no-index": ["UV_OFFLINE"],
  cert: ["SSL_CERT_FILE"],
  "client-cert": ["SSL_CLIENT_CERT"],
  proxy: ["HTTPS_PROXY", "HTTP_PROXY"],
};

/** Runs in the server, whose environment has the user's index and proxy settings. */
export function orderFor(wanted: WantedPackage, interpreter: Interpreter, settings: Settings): InstallOrder {
  const { home, userHome } = settings;
  const services = new OwnServices(settings, process.env);
  const environment = (isOwn: (name: string) => boolean): Environment => ({
    ...variables((name) => (SHARED.test(name) || isOwn(name)) && !services.isOwnVariable(name)),
    HOME: userHome,
    PATH: searchPath().join(":"),
    LANG: "C.UTF-8",
    NO_COLOR: "1",
  });
  if (wanted.language === "node") {
    const { path, named } = findNpm(userHome);
    const env = environment((name) => /^npm_config_/i.test(name) || named.includes(name));
    return { ...wanted, installer: "npm", path, guard: join(installRuntime(home), "npm-guard.cjs"), env };
  }
  const pip = interpreter.importPaths
    .map((folder) => join(folder, "pip"))
    .find((folder) => existsSync(join(folder, "__main__.py")));
  const uv =
    findProgram("uv") ??
    [dirname(interpreter.path), join(userHome, ".local/bin"), join(userHome, ".cargo/bin")]
      .map((folder) => join(folder, "uv"))
      .find(isProgram);
  const fromPip = isUvConfigured(userHome) ? {} : pipSettingsForUv(interpreter, userHome);
  if (pip && (!uv || Object.keys(fromPip).length > 0))
    return { ...wanted, installer: "pip", path: pip, env: environment((name) => name.startsWith("PIP_")) };
  if (uv) {
    const env = { ...environment((name) => name.startsWith("UV_")), ...fromPip };
    return { ...wanted, installer: "uv", path: uv, env };
  }
  throw new Refusal(
    "dependency_missing",
    `${interpreter.path} has no pip, and uv was not found.`,
    `Ask the person to install uv, or to run \`${interpreter.path} -m ensurepip\`.`,
  );
}

function variables(isWanted: (name: string) => boolean): Environment {
  return Object.fromEntries(
    Object.entries(process.env).flatMap(([name, value]) => (value && isWanted(name) ? [[name, value]] : [])),
  );
}

function textOf(file: string | undefined): string {
  return (file && unless(["ENOENT", "ENOTDIR", "EACCES", "EISDIR"], () => readFileSync(file, "utf8"))) || "";
}

function configHome(userHome: string): string {
  return process.env.XDG_CONFIG_HOME || join(userHome, ".config");
}

/** `named` are the variables that the user's files refer to, as in `_authToken=${NPM_TOKEN}`. */
function findNpm(userHome: string): { path: string; named: string[] } {
  const path = [findProgram("npm"), join(dirname(process.execPath), "npm")]
    .map((program) => program && canonical(program))
    .find((script) => script?.endsWith("/npm-cli.js"));
  if (!path)
    throw new Refusal(
      "dependency_missing",
      "npm was not found.",
      "Ask the person to install npm 9 or later.",
    );
  const files = [
    ...Object.values(variables((name) => /^npm_config_(?:user|global)config$/i.test(name))),
    join(userHome, ".npmrc"),
    join(process.execPath, "../../etc/npmrc"),
  ];
  const named = files.flatMap((file) => textOf(file).match(/(?<=\$\{)\w+/g) ?? []);
  return { path, named };
}

function isUvConfigured(userHome: string): boolean {
  const files = [join(configHome(userHome), "uv/uv.toml"), "/etc/xdg/uv/uv.toml", "/etc/uv/uv.toml"];
  return (
    Object.keys(variables((name) => UV_INDEX_VARIABLE.test(name))).length > 0 ||
    files.some((file) => /^[^#\n]*(?:index|find-links)/m.test(textOf(file)))
  );
}

function pipSettingsForUv(interpreter: Interpreter, userHome: string): Environment {
  const { PIP_CONFIG_FILE } = process.env;
  const files = [
    ...["/etc/xdg/pip/pip.conf", "/etc/pip.conf", "/Library/Application Support/pip/pip.conf"],
    ...[join(userHome, ".pip/pip.conf"), join(configHome(userHome), "pip/pip.conf")],
    ...[join(userHome, "Library/Application Support/pip/pip.conf"), sitePipConfig(interpreter)],
    PIP_CONFIG_FILE,
  ];
  const sections = (PIP_CONFIG_FILE === "/dev/null" ? [] : files).flatMap((file) =>
    textOf(file).split(/^(?=\[)/m),
  );
  const text = ["[global]", "[install]"]
    .flatMap((head) => sections.filter((section) => section.startsWith(head)))
    .join("\n");
  const settings: Environment = {};
  for (const [key, names] of Object.entries(UV_NAMES_FOR_PIP)) {
    const entry = new RegExp(`^${key.replaceAll("-", "[-_]")} *[=:](.*(?:\\r?\\n[ \\t]+\\S.*)*)`, "gm");
    const value =
      process.env[`PIP_${key.toUpperCase().replaceAll("-", "_")}`] || [...text.matchAll(entry)].at(-1)?.[1];
    const words = value?.trim().replace(/\s+/g, key === "find-links" ? "," : " ");
    if (words) for (const name of names) settings[name] = words;
  }
  return settings;
}
