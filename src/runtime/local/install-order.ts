import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Refusal, unless } from "../../core/errors.ts";
import { canonical, smallText } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { Supplied } from "../../core/supplied.ts";
import type { SessionSetup, WantedPackage } from "../../device/device.ts";
import { OwnServices } from "../grants/own-services.ts";
import { installRuntime } from "../link/installation.ts";
import { sitePipConfig } from "../packages/python-files.ts";
import { findInstallers, noInstaller } from "../packages/python-installers.ts";
import type { InstallOrder } from "../packages/staging.ts";
import { findTrustedProgram } from "../programs/programs.ts";
import { TrustedPythons } from "../python/trusted-pythons.ts";

type Environment = Record<string, string>;

const SHARED =
  /^(?:(?:https?|all|no)_proxy|SSL_(?:CERT_FILE|CERT_DIR|CLIENT_CERT)|(?:REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|NETRC|XDG_(?:CONFIG|DATA)_(?:HOME|DIRS))$/i;
const UV_INDEX_VARIABLE = /^UV_(?:DEFAULT_INDEX|(?:EXTRA_)?INDEX(?:_URL)?|FIND_LINKS|CONFIG_FILE)$/;
const NAMES_INDEX = /^(?:(?:extra[-_])?index[-_]url|find[-_]links) *[=:]/m;
/** uv reads none of pip's settings, so they are passed on under uv's names. */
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

/** Chooses the installer in the server, whose environment has the user's index and proxy settings. The project has no say. */
export function orderFor(wanted: WantedPackage, session: SessionSetup, settings: Settings): InstallOrder {
  const { home, userHome } = settings;
  const { interpreter, project, grants } = session;
  const supplied = new Supplied(settings, { project, userHome, allowWrite: grants.write });
  const services = new OwnServices(settings, process.env);
  const environment = (isOwn: (name: string) => boolean): Environment => ({
    ...variables((name) => (SHARED.test(name) || isOwn(name)) && !services.isOwnVariable(name)),
    HOME: userHome,
    PATH: supplied.ownPath().join(":"),
    LANG: "C.UTF-8",
    NO_COLOR: "1",
  });
  if (wanted.language === "node") {
    const { path, named } = findNpm(userHome, supplied);
    const env = environment((name) => /^npm_config_/i.test(name) || named.includes(name));
    return { ...wanted, installer: "npm", path, guard: join(installRuntime(home), "npm-guard.cjs"), env };
  }
  const pythons = new TrustedPythons(interpreter, userHome, supplied);
  const { pip, uv, python } = findInstallers(interpreter, pythons, userHome);
  const siteConfig = sitePipConfig(interpreter);
  const pipConfig = pythons.isChosenOwn && !supplied.has(siteConfig) ? siteConfig : undefined;
  const fromPip = isUvConfigured(userHome) ? undefined : pipSettingsForUv(pipConfig, userHome);
  const hasOwnIndex = !fromPip || Object.keys(fromPip).some((name) => UV_INDEX_VARIABLE.test(name));
  // Ignoring that index would send a private package's name to the public one, and fetch a stranger's package.
  if (!pipConfig && !hasOwnIndex && NAMES_INDEX.test(smallText(siteConfig))) {
    throw new Refusal(
      "permission_denied",
      `${siteConfig} names an index, and the installer takes no settings from the project.`,
      "Ask the person to move them to their own pip.conf, or to set PIP_CONFIG_FILE to that file for the server.",
    );
  }
  if (pip && (!uv || Object.keys(fromPip ?? {}).length > 0)) {
    const env = environment((name) => name.startsWith("PIP_"));
    return { ...wanted, installer: "pip", path: pip, python, pipConfig, env };
  }
  if (uv) {
    const env = { ...environment((name) => name.startsWith("UV_")), ...fromPip };
    return { ...wanted, installer: "uv", path: uv, python, env };
  }
  throw noInstaller(interpreter);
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
function findNpm(userHome: string, supplied: Supplied): { path: string; named: string[] } {
  const path = [findTrustedProgram("npm", supplied), join(dirname(process.execPath), "npm")]
    .map((program) => program && canonical(program))
    .find((script) => script?.endsWith("/npm-cli.js") && !supplied.has(script));
  if (!path)
    throw new Refusal(
      "dependency_missing",
      "npm was not found outside the project.",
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

function pipSettingsForUv(siteConfig: string | undefined, userHome: string): Environment {
  const { PIP_CONFIG_FILE } = process.env;
  const files = [
    ...["/etc/xdg/pip/pip.conf", "/etc/pip.conf", "/Library/Application Support/pip/pip.conf"],
    ...[join(userHome, ".pip/pip.conf"), join(configHome(userHome), "pip/pip.conf")],
    ...[join(userHome, "Library/Application Support/pip/pip.conf"), siteConfig],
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
