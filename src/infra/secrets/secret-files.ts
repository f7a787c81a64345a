/** Tells a file that holds a secret, by its name or by its content. */
import { closeSync, constants, fstatSync, openSync, readSync, statSync } from "node:fs";
import { attempt } from "../../core/errors.ts";

const LARGEST_KEY_FILE = 65_536;

// % stands for COPY.
const NAMES = String.raw`
  \.env([^a-z/][^/]*|bak|backup|old|local)?  [^/]*\.env  \.envrc(\.(local|private))?  \.dev\.vars(\.[^/]*)?
  secrets(\.[^/]*)?%\.(toml|ya?ml|json)  \.secrets  credentials%\.json  client_secret[^/]*\.json  local\.settings\.json
  master%\.key  credentials/[^/]*\.key  [^/]*\.tfvars(\.json)?  [^/]*\.tfstate  \.terraformrc  credentials\.tfrc\.json
  \.mcp%\.json  \.(cursor|vscode)/\.?mcp\.json  \.claude/\.?settings\.local%\.json  \.claude\.json  \.codex/auth\.json
  \.gemini/oauth_creds\.json  \.kube/\.?config  ([^/]*\.)?kubeconfig(\.ya?ml)?  \.docker/\.?config\.json  \.dockercfg
  [._]netrc  \.(pgpass|pypirc|git-credentials|htpasswd|s3cfg|my\.cnf|vault-token|vault[_-]pass(word)?(\.txt)?)
  \.(cargo|gem)/credentials(\.toml)?  [^/]*\.(p12|pfx|jks|ppk|kdbx)
  \.git/\.?(credentials|config[._-](bak|backup|old|orig|save|sw[a-p])|config~)`;
// File managers and browsers mark a copy before the extension.
const COPY = String.raw`([._ -]+(bak|backup|old|orig|[cC]opy)( [0-9]+)?| ?\([0-9]+\)| \(copy\))?`;
const BACKUP = String.raw`[~#]|[._ -](bak|bkp|backup|old|orig|save|copy|tmp|sw[a-p]|[0-9]+)| \((copy|[0-9]+)\)`;

export const SECRET_FOLDER = /^\.(ssh|gnupg|aws|secrets)$/i;
// An editor's copy of a secret may also begin with a dot or a hash.
const endingIn = (names: string) =>
  `[.#]?(${names.trim().split(/\s+/).join("|").replaceAll("%", COPY)})(${BACKUP})*$`;
const TEMPLATE = "(example|sample|template|tmpl|tpl|dist|schema)";
const NOT_SETTINGS = String.raw`\.(md|d\.ts)$`;

const SECRET_NAME = new RegExp(`(^|/)${endingIn(NAMES)}`, "i");
const TEMPLATE_NAME = new RegExp(`(^|[._-])${TEMPLATE}([._-]|$)|${NOT_SETTINGS}`, "i");
const KEY_NAME = /^id_(rsa|dsa|ecdsa|ed25519)(_sk)?$/i;
const MAY_HOLD_KEY =
  /^\.?[^.]*$|\.(pem|key|p8|asc|priv|private|crt|bak|old|orig|backup)$|\.(pem|key)~$|^id_|(key|secret|credential|account|sa).*\.(json|txt)$/i;
const PRIVATE_KEY = /(^|"private_key"\s*:\s*")-----BEGIN [A-Z0-9 ]*PRIVATE KEY/;
// As git writes it, in a bare repository's configuration or in .gitmodules. A short name alone is no login.
const GIT_LOGIN = /^\t(push)?url = https?:\/\/([^\s/:@]*:[^\s/@$][^\s/@]*|\w{32,})@/;
const KEY_OR_LOGIN = new RegExp(`${PRIVATE_KEY.source}|${GIT_LOGIN.source}`, "m");
const REGISTRY_SETTINGS = /^(\.npmrc|\.yarnrc\.yml|pip\.conf|uv\.toml)$/i;
// A value such as ${NPM_TOKEN} is only a name.
const REGISTRY_LOGIN = /:\/\/[^\s/@$]+@|(_auth(token)?|npmAuth(token|ident)|password)"?\s*[=:]\s*"?[^\s$"]/i;

/** An export's first cell applies the same rules, so Python must be able to read each pattern. */
export const SECRET_FILE_PATTERNS = {
  folder: SECRET_FOLDER,
  name: SECRET_NAME,
  template: TEMPLATE_NAME,
  key_name: KEY_NAME,
  may_hold_key: MAY_HOLD_KEY,
  key: KEY_OR_LOGIN,
  registry: REGISTRY_SETTINGS,
  login: REGISTRY_LOGIN,
};

/** Some names, such as `.kube/config`, count only with their folder. */
export function hasSecretName(path: string): boolean {
  const name = path.slice(path.lastIndexOf("/") + 1);
  const tail = path.slice(path.lastIndexOf("/", path.length - name.length - 2) + 1);
  return KEY_NAME.test(name) || (SECRET_NAME.test(tail) && !TEMPLATE_NAME.test(name));
}

/** Whether a file is a secret by its name, or by a folder that it lies in. */
export function isSecretPath(path: string): boolean {
  return hasSecretName(path) || path.split("/").some((part) => SECRET_FOLDER.test(part));
}

/** What would make a file of this name a secret, if anything would. */
export function secretContentOf(name: string): RegExp | false {
  return REGISTRY_SETTINGS.test(name) ? REGISTRY_LOGIN : MAY_HOLD_KEY.test(name) && KEY_OR_LOGIN;
}

export function isSecretFile(path: string, name: string): boolean {
  // A link named .env may lead to a virtual environment.
  if (hasSecretName(path)) return attempt(() => !statSync(path).isDirectory()) ?? false;
  const content = secretContentOf(name);
  return content && holds(path, content);
}

function holds(path: string, content: RegExp): boolean {
  let fd: number | undefined;
  try {
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stats = fstatSync(fd);
    if (!stats.isFile() || stats.size === 0 || stats.size > LARGEST_KEY_FILE) return false;
    const bytes = Buffer.allocUnsafe(stats.size);
    return content.test(bytes.toString("latin1", 0, readSync(fd, bytes)));
  } catch {
    return false;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
