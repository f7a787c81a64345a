import { anyOf, endOf, type Finding, type Kind, MASKED, matchAt } from "./rule.ts";

export interface Value {
  text: string;
  start: number;
  end: number;
  quoted: boolean;
}

const QUOTED = /(\\?["'`]|[“‘「])((?:[^\n\\]|\\.){0,256}?)(?:\1|[”’」])(?!\w)/y;
const BARE =
  /(\\?["'`]|\*\*)?((?:[^\s"'`\\<,;&|\u3000-\u9fff\uff00-\uffef]|[&;](?=[^\s=&;]{1,24}(?:[\s"']|$))){1,256})/y;
const REST_OF_TOKEN = /[\w+/=.~%-]*/y;
const CLOSING_PUNCTUATION = /(?:\*\*|[.:?)\]}]){1,4}$/;

/** The quoted string or bare word at `index`. Bounded, so that trying it at every keyword stays linear. */
export function valueAt(text: string, index: number): Value | undefined {
  const quoted = matchAt(QUOTED, text, index);
  const match = quoted ?? matchAt(BARE, text, index);
  if (!match?.[2]) return undefined;
  const start = index + (match[1]?.length ?? 0);
  const value = quoted ? match[2] : match[2].replace(CLOSING_PUNCTUATION, "");
  return { text: value, start, end: start + value.length, quoted: quoted !== null };
}

/** Records a value, with the tail that `valueAt` cut from a long one. */
export function report(text: string, value: Value, kind: Kind, found: Finding[]): void {
  const last = found.at(-1);
  if (last && last.start <= value.start && value.end <= last.end) return;
  const rest = value.text.length > 250 && matchAt(REST_OF_TOKEN, text, value.end);
  found.push({ kind, start: value.start, end: rest ? endOf(rest) : value.end });
}

const REFERENCE = anyOf(
  "",
  /^\$(?:[{(]|[A-Z_][A-Z\d_]*$|[a-z_][A-Za-z_]*\d?$|\d$|env:)/,
  /^(?:[#%]?\{|<|%\(|%\w+%$|%[sdv]$|[[(]|\\)/,
  /\$[{(]|\{\{/,
  /^[A-Z][A-Z\d]{0,15}(?:_[A-Z\d]{1,15})+$/,
  /^(?:[a-z][a-z\d+]*:\/\/|arn:|vault:|env:|file:|sha\d+[:-])/,
  /^(?:src|lib|tests?|docs)\/|^(?:config|settings|self|this|env|process|opts|options|ctx|req)\.[A-Za-z]/,
  /^(?:~|\.{1,2}|\$\w+)\/|^[A-Z]:(?:\\|$)|^(?:\/[a-z._-][\w.@-]{0,24}){2,}\/?$/,
  /^[\w./@-]+\.(?:[jt]sx?|py|go|rs|rb|md|json|ya?ml|toml|pem|key|txt|env|sh|html|p12|com)(?::\d+)*$/,
);
const PLACEHOLDER = anyOf(
  "i",
  /\.\.\.|…|\*{3}|x{5}|•|^(.)\1*$/,
  /(?:^|[^a-z\d])(?:your|example|placeholder|redacted|dummy|fake|sample|here|todo|xxx+|change.?(?:me|it)|replace)(?:$|[^a-z\d])/,
  /^(?:(?:my|the|new|test|some|api|access|db)[_-]?)*(?:pass(?:word|wd)?|pwd?|secret|token|key|value)$/,
  /^(?:true|false|null|nil|none|undefined|string|str|required|optional|include|same-origin|omit|yes|no|off|hidden)$/,
  /^(?:(?:big)?u?int\d{1,2}(?:array)?|[uif]\d{1,3}|bytes\d{1,2}|base64\w{0,8})$/,
);
const CODE = /^[!&*@]?[A-Za-z_$][\w$]*(?:(?:\??\.|::|->)[A-Za-z_$][\w$]*)*(?:[([]|!?$)/;
const OWN_ID = /^(?:(?:ses|run|snap|conv)_(?:[a-z\d]{16}){1,2}|session_\w{20,32})$/;
const WORD = /[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])/g;

/** Random letters seldom fall into long runs of one case that have vowels, as names do. */
function readsAsWords(value: string): boolean {
  const words = (value.match(WORD) ?? []).filter(
    (word) => /[aeiouy]/i.test(word) && !/[^aeiouy]{5}/i.test(word),
  );
  const letters = words.join("").length;
  const length = value.replace(/[^A-Za-z\d]/g, "").length;
  return letters >= 0.7 * length && letters >= 4.3 * words.length && !/\d[A-Za-z]+\d+[A-Za-z]+\d/.test(value);
}

/** Names of encodings and algorithms, whose digits are no sign of chance. */
const NUMBERED_TERM =
  /(?:base|\bb|sha|md|utf|aes|rsa|int|oauth|argon|pbkdf)(?:16|32|64|128|256|512|[1258])(?!\d)/gi;

export function isCode(value: string): boolean {
  const name = CODE.exec(value)?.[0];
  if (!name) return false;
  if (/[.([]/.test(name) && !/\d/.test(name.replace(NUMBERED_TERM, "")) && /\d/.test(name)) return true;
  if (/[([]$/.test(name)) return !/\d/.test(name) || readsAsWords(name);
  return !/\d/.test(name) ? name.length < 16 || readsAsWords(name) : name.includes(".") && readsAsWords(name);
}

/** The test for places that hold nothing but a password, as in a URL: anything counts that is no stand-in. */
export function isLiteral(value: string): boolean {
  const shown = value.replaceAll(MASKED, "");
  return shown.length >= 3 && !REFERENCE.test(shown) && !PLACEHOLDER.test(shown) && !OWN_ID.test(shown);
}

/** The test for places where an ordinary word could stand as well. */
export function looksLikePassword(value: string): boolean {
  if (value.length < 6 || /\s/.test(value) || !isLiteral(value) || isCode(value)) return false;
  if (/^(?:\d+[-+]?[a-z-]+|[a-z]+-?(?:256|512|64)[a-z-]*|argon2\w*|pbkdf2\S*|oauth2|v\d[\d.]+)$/i.test(value))
    return looksRandom(value);
  return /[A-Za-z]/.test(value) && (/\d|\w[!@#$%^&*]/.test(value) || looksRandom(value));
}

/** The test for values beside a word that says what they are: these may be short, or of one case, or lack digits. */
export function looksLikeToken(value: string): boolean {
  if (!/^[A-Za-z\d]{10,}$/.test(value) || !isLiteral(value)) return false;
  const rest = value.replace(NUMBERED_TERM, "-");
  if (/\d[A-Za-z]+\d/.test(rest)) return true;
  const vowels = rest.match(/[aeiouy]/gi)?.length ?? 0;
  const isUnspeakable = /[b-df-hj-np-tv-xz]{5}/i.test(rest) && vowels < 0.33 * rest.length;
  const hasHumps = /[a-z][A-Z]/.test(rest);
  if (hasHumps) return /\d[A-Za-z]/.test(rest) && !readsAsWords(rest) && isUnspeakable;
  return isUnspeakable && (rest.length >= 16 || /\d/.test(rest));
}

export function looksRandom(value: string): boolean {
  if (value.length < 12 || !/^[\w+/=.~:%|!$\ufffc-]+$/.test(value) || !/[A-Za-z]/.test(value)) return false;
  if (!isLiteral(value)) return false;
  const pieces = value.split(/[-_./:]/);
  if (/^[\da-f-]{16,}$/i.test(value)) return true;
  if (/^(?:[A-Z\d]{4,6}-){3,}[A-Z\d]{4,6}$/.test(value)) return /\d/.test(value);
  const mixed = (piece: string) => /\d[A-Za-z]/.test(piece) || (piece.match(/[a-z][A-Z]/g)?.length ?? 0) > 2;
  return (
    !readsAsWords(value) && pieces.some((piece) => piece.length >= 7 && mixed(piece) && !readsAsWords(piece))
  );
}
