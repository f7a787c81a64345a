import { findAfterSubcommand } from "./commands.ts";
import { isDigest } from "./digests.ts";
import { findInProse, findInTable, findPin, findQuotedPhrase } from "./prose.ts";
import { anyOf, eachMatch, endOf, type Finding, type Kind, matchAt, type Rule } from "./rule.ts";
import {
  isCode,
  isLiteral,
  looksLikePassword,
  looksLikeToken,
  looksRandom,
  report,
  type Value,
  valueAt,
} from "./values.ts";

const KEYWORD =
  /pass|pwd|pw\b|pin\b|psk|_salt|seed|mnemonic|recovery(?= phrase)|secret|token|key|auth|cred|cookie|bearer|sig(?:nature)?=|log(?:ged)? ?in|sign ?in|user(?<=(?:add|create|new)[-_]?user)|identified by|kennwort|contraseña|senha|пароль|密码|密碼|口令|密钥|パスワード|비밀번호/gi;
const NAME_BEFORE = /(?<=((?:2fa|mfa|otp) (?=seed)|[\w.-]{0,48}))/iy;
const NAME_AFTER = /[\w-]{0,48}/y;
const PASSWORD_NAME =
  /(?:pass(?:word|wd|wort|phrase|code)|(?:^|_|db|ssh|store|key|require)pass|pwd|(?:^|_|bind|root)pw|psk)(?:_?\d|_prod|_value)?$|^(?:mot de passe|identified by|kennwort|contraseña|senha|пароль|密码|密碼|口令|パスワード|비밀번호)$/;
const TOKEN_NAME =
  /(?:secret|token|key|(?:^|_)auth|authorization|credentials?|creds|_salt|(?:2fa|mfa|otp)[ _]seed|bearer|^sig=|signature=|密钥)(?:_(?:base|data|value|string|prod|live|staging|b64|hex|\d))?$/;
const HARMLESS_NAME =
  /(?:public|pub|publishable|primary|foreign|cache|sort|partition|idempotency|object|row|host|gpg|site|page|next|continuation|cursor|sync|dedupe?|s3|routing)_?(?:key|token)$/;
const HASH_OR_UUID = /^(?:[\da-f]{40}|[\da-f]{7,16}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})$/i;

/** What stands between a name and its value. */
const ASSIGNMENT = anyOf(
  "y",
  /(?<=[Aa]uth) ?[=(] ?\(?["'][^"'\n]{1,60}["'], ?(?=["'])/,
  /\\?["']?\]?(?:\*\*|`)?[ \t]{0,24}(?::[ ]?(?:str|string|String|&str) ?=|:=|=>|=(?!=)|:(?:\*\*(?= ))?|：)[ \t]{0,24}(?:[|>]-?\n[ \t]{1,24})?/,
  /["']?,?\s{1,40}["']?value["']?[:=] ?/,
  /(?<=<[\w:.-]{1,60})>(?=[^<\n]{1,2000}<\/)/,
  /["']?[)\]]? (?:\|\||\?\?|or) (?=["'])/,
  / (?:--body|--value|-b)[ =]/,
  /(?<=\(\s?["'][\w-]{1,60})["'], ?(?=["'])/,
  /(?<=(?:set|with)_?\w{1,40})\((?=["'])/,
);
const SCHEME = /(?:Bearer|Basic|Token|Bot|ApiKey|Api-Key|Key|SSWS|Splunk|OAuth) /iy;
const IN_RESOURCE_NAME = /(?<=:\d{12}:secret)/y;
const FLAG_GAP = / {1,4}(?!-)/y;
const COOKIES = /(?:["']?: ?|[ =])["']?((?:[\w.-]{1,60}=[^\s;"'`]{0,2000}(?:; ?)?){1,30})/y;
const COOKIE_PAIR = /([\w.-]{1,60})=([^\s;]+)/g;

function isAssignedPassword(name: string, value: Value, separator: string): boolean {
  if (!isLiteral(value.text) || (/^(?:old)?pwd$/i.test(name) && value.text.startsWith("/"))) return false;
  if (/^pass$/i.test(name) && !value.quoted && separator.includes(":"))
    return !value.text.includes("/") && looksLikePassword(value.text);
  if (value.text.includes(" "))
    return /^[a-z]+(?: [a-z]+){3,}$/.test(value.text) && !/password|\b(?:is|be|the|must)\b/.test(value.text);
  if (value.quoted)
    return value.text.length >= 4 && !/password|passwd/i.test(value.text.replace(/.*\d.*/, ""));
  const isEnvironment = separator === "=" && name === name.toUpperCase() && !/[.([]/.test(value.text);
  if (isEnvironment || separator === ">") return value.text.length >= 4;
  return looksLikePassword(value.text) || /^(?:\d{6,}|[a-z]+(?:[-][a-z]+){2,})$/.test(value.text);
}

function isAssignedToken(name: string, value: Value): boolean {
  // Alone, these words name too many other things for a hash or an id after them to count.
  if (/^(?:key|auth)$/.test(name))
    return (
      value.text.length >= 20 &&
      !HASH_OR_UUID.test(value.text) &&
      !/^[a-z]+-[a-z]+-/.test(value.text) &&
      !/[/:]\w*[/:.-]/.test(value.text) &&
      looksRandom(value.text)
    );
  if (looksLikeToken(value.text)) return true;
  if (!value.quoted && isCode(value.text)) return false;
  return (
    looksRandom(value.text) ||
    (/secret(?:_key)?$|api_?key$/.test(name) &&
      value.text.length >= 8 &&
      looksLikePassword(value.text) &&
      !/^[a-z]+(?:-[a-z\d]+)+$/.test(value.text))
  );
}

function findCookies(text: string, index: number, found: Finding[]): number {
  const header = matchAt(COOKIES, text, index);
  if (!header?.[1]) return index;
  const offset = endOf(header) - header[1].length;
  eachMatch(COOKIE_PAIR, header[1], (pair) => {
    const [, name = "", value = ""] = pair;
    const end = offset + endOf(pair);
    if (!name.startsWith("_g") && looksRandom(value.slice(0, 200)))
      found.push({ kind: "cookie", start: end - value.length, end });
  });
  return endOf(header);
}

function kindOfName(name: string): Kind | undefined {
  if (PASSWORD_NAME.test(name)) return "password";
  if (!TOKEN_NAME.test(name) || HARMLESS_NAME.test(name)) return undefined;
  return name.endsWith("key") ? "API key" : name.endsWith("token") ? "token" : "credential";
}

function findAssigned(
  text: string,
  written: string,
  name: string,
  end: number,
  kind: Kind,
  found: Finding[],
): boolean {
  const isFlag = written.startsWith("-") || name === "bearer";
  const separator = name.endsWith("=")
    ? ""
    : (matchAt(ASSIGNMENT, text, end) ?? (isFlag ? matchAt(FLAG_GAP, text, end) : null))?.[0];
  if (separator === undefined || matchAt(IN_RESOURCE_NAME, text, end)) return false;
  const start = end + separator.length;
  const inner = start + (/["'`]/.test(text[start] ?? "") ? 1 : 0);
  const scheme = matchAt(SCHEME, text, inner);
  const value = valueAt(text, scheme ? endOf(scheme) : start);
  if (!value) return false;
  const isBasic =
    scheme?.[0] === "Basic " &&
    /^[\x20-\x7e]+:[\x20-\x7e]*$/.test(Buffer.from(value.text, "base64").toString("latin1"));
  const followsUser = name.endsWith("auth") && separator.includes("(");
  const isSecret =
    kind === "password" || followsUser
      ? isAssignedPassword(written, value, separator)
      : isBasic || isAssignedToken(name, value);
  if (isSecret) report(text, value, kind, found);
  return isSecret;
}

/** Values that only a name gives away: in config, code, headers, flags, query strings and sentences. */
export const findNamedValues: Rule = (text, found) => {
  const named: Finding[] = [];
  findByName(text, named);
  for (const finding of named) if (!isDigest(text, finding)) found.push(finding);
};

const findByName: Rule = (text, found) => {
  eachMatch(KEYWORD, text, (keyword) => {
    const isComplete = keyword[0].endsWith("=") || keyword[0].charCodeAt(0) > 127;
    const after = isComplete ? "" : (matchAt(NAME_AFTER, text, endOf(keyword))?.[0] ?? "");
    const before =
      keyword[0].charCodeAt(0) > 127 ? "" : (matchAt(NAME_BEFORE, text, keyword.index)?.[1] ?? "");
    const end = endOf(keyword) + after.length;
    KEYWORD.lastIndex = end;
    const written = before + keyword[0] + after;
    const name = written
      .replace(/([a-z])(?=[A-Z])/g, "$1_")
      .toLowerCase()
      .replace(/[.-]/g, "_")
      .replace(/^_+/, "");
    if (/cookies?$/.test(name)) {
      KEYWORD.lastIndex = findCookies(text, end, found);
      if (KEYWORD.lastIndex > end) return;
    }
    if (keyword[0].toLowerCase() === "pin") return findPin(text, written, end, found);
    findQuotedPhrase(text, name, end - written.length, end, found);
    const isFrench = name === "passe";
    const kind = isFrench ? "password" : kindOfName(name.replace(/cookie$/, "token"));
    if (kind && findAssigned(text, written, name, end, kind, found)) return;
    if (kind) findInTable(text, end - written.length, end, kind, found);
    findAfterSubcommand(text, end, found);
    findInProse(text, name, end - written.length, end, kind, found);
  });
};
