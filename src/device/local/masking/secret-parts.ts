/** Which parts of a granted value are passwords or tokens. A piece of a host or a path is ordinary text elsewhere. */
import { percentDecoded } from "../../../core/text.ts";

const SECRET_NAME = /pass|pwd|secret|token|key|credential|auth|signature|(?:^|_)(?:pw|pat|sig)(?:_|$)/i;
const PLACE_NAME =
  /(?:host|hosts|hostname|addr|address|server|endpoint|domain|path|dir|file|folder|home|root)$/i;
const URL_PARTS = /^[a-z][\w+.:-]*:\/\/(?:(?<user>[^/:@]*)(?::(?<password>.+))?@)?(?<rest>[^?#]*)/i;
/** In a query, a connection string or JSON. */
const SETTING = /([\w-]+)"?\s*[=:]\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s;&,{]+))/g;
const SEVERAL_SETTINGS = /^\s*\{\s*"|^[\w ]+=[^;\s]*[;\s]+[\w ]+=/;
const HOSTS = /^(?:[a-z\d-]+(?:\.[a-z\d-]+)+(?::\d+)?(?:,\s*|$))+$/;
const WORDS = /^[a-z\d]+(?:[-_./:,@][a-z\d]+)*$/;
const BASE64 = /^(?=.*[A-Z])(?=.*\d)[A-Za-z\d+/=]+$/;
const RANDOM_WORD = /^(?=.*\d)(?=.*[a-z])[a-z\d]{8,}$/;
/** As at the end of a webhook's address. */
const TOKEN_IN_PATH = /^(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w-]{20,}$/;

export function secretPartsOf(name: string, value: string): string[] {
  const url = URL_PARTS.exec(value)?.groups;
  if (url) {
    const { user = "", password, rest = "" } = url;
    const login = password ?? (isSecret("", user) ? user : "");
    const inPath = rest.split("/").slice(1);
    const parts = [login, ...inPath.filter((part) => TOKEN_IN_PATH.test(part)), ...secretSettingsIn(value)];
    return parts.filter(Boolean).flatMap((part) => [part, percentDecoded(part)]);
  }
  if (SEVERAL_SETTINGS.test(value)) {
    const parts = secretSettingsIn(value);
    if (parts.length > 0 || !SECRET_NAME.test(name)) return parts;
  }
  return isSecret(name, value) ? [value] : [];
}

function secretSettingsIn(text: string): string[] {
  // A URL's login and port read like settings.
  return [...text.replace(URL_PARTS, "").matchAll(SETTING)].flatMap(([, key = "", quoted, single, bare]) => {
    const value =
      quoted?.replace(/\\(.)/g, (_, mark) => (mark === "n" ? "\n" : mark)) ?? single ?? bare ?? "";
    return SECRET_NAME.test(key) && !PLACE_NAME.test(key) ? secretPartsOf(key, value) : [];
  });
}

function isSecret(name: string, value: string): boolean {
  if (PLACE_NAME.test(name)) return false;
  const isNamedSecret = SECRET_NAME.test(name);
  if (/^(?:~|\.{0,2})\//.test(value)) return isNamedSecret && (BASE64.test(value) || !value.includes("/", 1));
  if (isNamedSecret) return true;
  if (HOSTS.test(value)) return false;
  return !WORDS.test(value) || value.split(/[^a-z\d]/).some((word) => RANDOM_WORD.test(word));
}
