/** Tells a file that holds a secret, by its name or by its content. */
import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";

const LARGEST_KEY_FILE = 65_536;

export const SECRET_FOLDER = /^\.(ssh|gnupg|aws)$/;
const SECRET_NAME =
  /^\.env([._-].*)?$|\.env$|^\.(envrc|netrc|pgpass|pypirc|git-credentials)$|\.(p12|pfx|jks|ppk)$/i;
const TEMPLATE_NAME = /(^|[._-])(example|sample|template|dist)([._-]|$)/i;
const KEY_NAME = /^id_(rsa|dsa|ecdsa|ed25519)(_sk)?$/;
const MAY_HOLD_KEY =
  /^\.?[^.]*$|\.(pem|key|p8|asc|priv|private|crt|bak|old)$|^id_|(key|secret|credential|account|sa).*\.(json|txt)$/i;
const PRIVATE_KEY = /(^|"private_key"\s*:\s*")-----BEGIN [A-Z0-9 ]*PRIVATE KEY/m;
const REGISTRY_SETTINGS = /^(\.npmrc|\.yarnrc\.yml|pip\.conf|uv\.toml)$/;
// A value such as ${NPM_TOKEN} is only a name.
const REGISTRY_LOGIN = /:\/\/[^\s/@$]+@|(_auth(token)?|npmAuth(token|ident)|password)"?\s*[=:]\s*"?[^\s$"]/i;

/** An export's first cell applies the same rules, so Python must be able to read each pattern. */
export const SECRET_FILE_PATTERNS = {
  folder: SECRET_FOLDER,
  name: SECRET_NAME,
  template: TEMPLATE_NAME,
  key_name: KEY_NAME,
  may_hold_key: MAY_HOLD_KEY,
  key: PRIVATE_KEY,
  registry: REGISTRY_SETTINGS,
  login: REGISTRY_LOGIN,
};

export function hasSecretName(name: string): boolean {
  return KEY_NAME.test(name) || (SECRET_NAME.test(name) && !TEMPLATE_NAME.test(name));
}

/** What would make a file of this name a secret, if anything would. */
export function secretContentOf(name: string): RegExp | false {
  return REGISTRY_SETTINGS.test(name) ? REGISTRY_LOGIN : MAY_HOLD_KEY.test(name) && PRIVATE_KEY;
}

export function isSecretFile(path: string, name: string): boolean {
  const [byName, content] = [hasSecretName(name), secretContentOf(name)];
  if (!byName && !content) return false;
  let fd: number | undefined;
  try {
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stats = fstatSync(fd);
    // A link named .env may lead to a virtual environment.
    if (byName || !content) return !stats.isDirectory();
    if (!stats.isFile() || stats.size > LARGEST_KEY_FILE) return false;
    const bytes = Buffer.allocUnsafe(stats.size);
    return content.test(bytes.toString("latin1", 0, readSync(fd, bytes)));
  } catch {
    return false;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
