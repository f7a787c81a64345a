/** Which parts of a granted value are passwords or tokens. A piece of a host or a path is ordinary text elsewhere. */
import { percentDecoded } from "../../core/text.ts";

const PASSWORD_NAME = /(?:pass(?:word|wd|phrase)?|pwd|secrets?|tokens?|(?:^|[_-])pw)\d*$/i;
const SECRET_NAME =
  /(?:pass(?:word|wd|phrase)?|pwd|secrets?|tokens?|keys?|credentials?|signature|(?:^|[_-])(?:pw|pat|sig|auth|authorization))\d*(?:$|[_-])/i;
const PLACE_NAME = /(?:hosts?|hostname|addr|address|server|endpoint|domain|path|dir|file|folder|home|root)$/i;

const URL_PARTS =
  /^[a-z][\w+.:-]*:\/\/(?:(?<user>[^/:@;]*)(?::(?<password>(?!\d+[;/]).+))?@)?(?<place>[^?#;]*)/i;
/** A login with no scheme, as Go's MySQL driver, Oracle and scp write it. */
const LOGIN = /^(?:jdbc:oracle:\w+:)?[\w.-]+[:/](?<password>(?!\/\/).+)@(?:\w+\(.*\)|\/\/|[\w-]+[.:/])/;
const SEVERAL_SETTINGS = /^\s*\{\s*"|^[\w ]+=[^;]*;\s*[\w ]+=|^\w+=\S*\s+\w+=/;
const QUOTED = String.raw`"((?:[^"\\]|\\.)*)"|'([^']*)'`;
const IN_JSON = new RegExp(String.raw`"([\w-]+)"\s*:\s*(?:${QUOTED})`, "g");
const BETWEEN_SEMICOLONS = new RegExp(
  String.raw`(?:^|;)\s*([\w .-]+?)\s*=\s*(?:${QUOTED}|\{(.*?)\}(?=;|$)|([^;]+))`,
  "g",
);
const BETWEEN_SPACES = new RegExp(String.raw`(?:^|\s)(\w+)=(?:${QUOTED}|(\S+))`, "g");
const IN_QUERY = /[?&#]([\w-]+)=([^&#]+)/g;

const HOSTS = /^(?:[a-z\d-]+(?:\.[a-z\d-]+)+(?::\d+)?(?:,\s*|$))+$/;
const PLAIN_TEXT = /^[\p{L}\d_.,:/@ -]*$/u;
const BASE64 = /^(?=.*[A-Z])(?=.*\d)[A-Za-z\d+/=]+$/;
const SHORTEST_IN_URL = 20;
/** A common setting hides nothing, and its mask would garble every file that has the word. */
const COMMON_SETTING =
  /^(?:true|false|none|null|auto|default|main|test(?:ing)?|development|staging|prod(?:uction)?|local(?:host)?|debug|info|warn(?:ing)?|error)$/i;

export function isCommonSetting(name: string, value: string): boolean {
  return COMMON_SETTING.test(value) && !SECRET_NAME.test(name);
}

export function secretPartsOf(name: string, value: string): string[] {
  const url = URL_PARTS.exec(value);
  if (url) {
    const { user = "", password, place = "" } = url.groups ?? {};
    const inPath = place.split("/").slice(1);
    const rest = value.slice(url[0].length);
    return [
      password ?? (looksRandom(user) ? user : ""),
      ...inPath.filter((part) => part.length >= SHORTEST_IN_URL && looksRandom(part)),
      ...secretSettingsIn(rest, rest.startsWith(";") ? BETWEEN_SEMICOLONS : IN_QUERY),
    ].flatMap((part) => (part ? [part, percentDecoded(part)] : []));
  }
  if (PASSWORD_NAME.test(name) && !value.startsWith("{")) return isAbsolutePath(value) ? [] : [value];
  if (SEVERAL_SETTINGS.test(value)) {
    const form = /^\s*\{/.test(value) ? IN_JSON : value.includes(";") ? BETWEEN_SEMICOLONS : BETWEEN_SPACES;
    const parts = secretSettingsIn(value, form);
    if (parts.length > 0 || !SECRET_NAME.test(name)) return parts;
  }
  const password = LOGIN.exec(value)?.groups?.password;
  if (password) return [password];
  return isSecret(name, value) ? [value] : [];
}

function secretSettingsIn(text: string, form: RegExp): string[] {
  return [...text.matchAll(form)].flatMap(([, key = "", ...ways]) => {
    const written = ways.find((way) => way !== undefined) ?? "";
    const value =
      form === IN_JSON ? written.replace(/\\(.)/g, (_, mark) => (mark === "n" ? "\n" : mark)) : written;
    return SECRET_NAME.test(key) || URL_PARTS.test(value) ? secretPartsOf(key, value) : [];
  });
}

function isSecret(name: string, value: string): boolean {
  if (PLACE_NAME.test(name) || isAbsolutePath(value) || HOSTS.test(value)) return false;
  if (looksRandom(value) || !PLAIN_TEXT.test(value)) return true;
  const isPlace = value.includes("/") || HOSTS.test(value.toLowerCase());
  return !isPlace && SECRET_NAME.test(name);
}

function isAbsolutePath(value: string): boolean {
  return /^(?:~|\.{0,2})\/.*\//.test(value) && !(BASE64.test(value) && looksRandom(value));
}

/** A name such as `BertBase` or `ed25519` changes between letters, capitals and digits once or twice, and a token often. */
function looksRandom(text: string): boolean {
  return text.split(/[^A-Za-z\d]/).some((word) => {
    const changes = word.match(/[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z])/g)?.length ?? 0;
    return changes >= Math.max(3, word.length / 6);
  });
}
