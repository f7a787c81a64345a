import { endOf, type Finding, type Kind, matchAt } from "./rule.ts";
import { isLiteral, looksLikePassword, looksLikeToken, looksRandom, report, valueAt } from "./values.ts";

const DIRECTLY = /(?:\*\*|`)?[ \t]{1,8}(?:[-–—→] |\| )?/y;
const AFTER_VERB =
  /(?:[ ,]{1,2}[^\s,.;][^\s,;]{0,40}(?<!\.)){0,7}?(?: (?:is|was|to|be|are|ist|lautet|est|es|é|=)(?: now| still| just)?:? |'s |:\s{1,4}(?:```\w{0,12}\n)?)|[ ]?(?:是|为|為|は|는|은)[:：]? ?/y;
const LOGIN_NAME = /^(?:log(?:ged)? ?in|sign in|cred(?:ential)?s?)$/;
const UP_TO_LOGIN_PASSWORD =
  /[^\n]{0,60}?(?:\b(?:as|with|are|is|using)|:) `?[\w.@-]{2,40}`?(?: \/ |[:/]| with | and )/y;
const VALUE_BEFORE =
  /(?<=(?:^|\s)["'`]?([^\s"'`]{6,80})(["'`]? (?:as|is) (?:the|my|our|your) (?:\w{1,20} )?))/y;
const AFTER_USER = /(?<=user(?:name)?:? \S{1,60} (?:and )?)/iy;
const SECRET_KIND_OF_KEY =
  /(?<=(?:api|access|secret|license|licence|private|master|encryption|admin|account|app|my|our) )/iy;
const PUBLIC_KIND_OF_KEY =
  /(?<=(?:public|publishable|cache|primary|idempotency|host|gpg|page|pagination|site) )/iy;
const SHORT_HASH = /^[\da-f]{1,15}$|^\d{8}T\d{6}Z?$/;

function isStated(value: string, kind: Kind): boolean {
  if (kind !== "password")
    return (value.length >= 16 && looksRandom(value)) || (looksLikeToken(value) && !SHORT_HASH.test(value));
  return looksLikePassword(value) && !/^[\da-f]{7}$|^[\da-f]{40}$|^[A-Z]+-\d+$|\/.*\/|=/.test(value);
}

export function findInProse(
  text: string,
  name: string,
  start: number,
  end: number,
  kind: Kind | undefined,
  found: Finding[],
): void {
  if (LOGIN_NAME.test(name)) {
    const user = matchAt(UP_TO_LOGIN_PASSWORD, text, end);
    const value = user && valueAt(text, endOf(user));
    if (value && isStated(value.text, "password")) report(text, value, "password", found);
  }
  if (!kind || name === "auth" || matchAt(PUBLIC_KIND_OF_KEY, text, start)) return;
  if (name === "pass" && !matchAt(AFTER_USER, text, start)) return;
  const isVague = name === "key" && !matchAt(SECRET_KIND_OF_KEY, text, start);
  for (const gap of [DIRECTLY, AFTER_VERB]) {
    const words = matchAt(gap, text, end);
    const value = words && valueAt(text, endOf(words));
    if (!value || /\b(?:commit|id|hash|sha|fingerprint)\b/i.test(words[0])) continue;
    if (isVague && value.text.length < 16) continue;
    if (isVague && /^[\da-f]{40}$|^[\da-f]{16}$|^[\da-f]{8}-|^[a-z]+-[a-z]+-|[/:]/i.test(value.text))
      continue;
    if (/ .+ to $/.test(words[0]) && /^[\da-f]{40}$/.test(value.text)) continue;
    const isDeclared =
      kind === "password" &&
      (/^ is:? $/.test(words[0]) || name === "identified by" || text.startsWith("PASSWORD '", start));
    const isPlain =
      isDeclared &&
      (value.quoted ? text[value.end] !== "`" : /^(?:\d{4,}|[a-z]+(?:-[a-z]+){3,})$/.test(value.text));
    if (isPlain ? isLiteral(value.text) : isStated(value.text, kind)) {
      report(text, value, kind, found);
      return;
    }
  }
  const [, value = "", words = ""] = matchAt(VALUE_BEFORE, text, start) ?? [];
  const valueEnd = start - words.length;
  if (!isVague && isStated(value, kind)) found.push({ kind, start: valueEnd - value.length, end: valueEnd });
}

const PHRASE_NAME = /^(?:pass_?(?:phrase|word|code)|mnemonic)$/;
const FIRST_WORD = /^(?:pass|seed|secret|recovery|mnemonic)$/;
const SECOND_WORD = / phrase/iy;
/** A noun after the name, as in "password prompt", would make the quotation a label or a message. */
const UP_TO_QUOTATION =
  /(?:\*\*)?(?:(?: \(?(?:for|to|of|on|at|in|that|which|i|we|you|they|he|she|here|should|will)\b[^\n"“`,;!?]{0,60}?)?(?: (?:is|was|be|remains|(?:set|changed|reset) to)(?: now| still| just)?:?|:|,? (?:type|enter|use|paste))| to|'s|,| [-–—])?(?: |(?<=:| is)\n{1,2})(?:\(|\*\*)?(?=["'`“‘])/iy;
const QUOTATION_BEFORE =
  /(?<=(?:^|[\s(])["'`“‘]([^\n"'`“”‘’]{8,200})(["'`”’] (?:as |(?:as|is|was|for) (?:the|my|our|your|its) (?:[\w']{1,20} ){0,2})))/y;
const ENDS_NAME = /(?:$|[^ \w]| (?:for|to|of|on|at|in|when|and|if)\b)/y;
const WORDS = /^[\p{L}\d'’]+(?:(?:,? | & |-)[\p{L}\d'’]+){2,23}[.!]?$/u;
/** These would be labels or code beside "password", which is in every login form. */
const JOINED_WORDS = /^(?=.{12})\p{Ll}+(?:[ ._-]\p{Ll}+){0,23}$/u;
const MESSAGE_WORD =
  /\b(?:pass(?:word|phrase|code)s?|must|should|not|cannot|too|in ?valid|incorrect|wrong|required|expired|enter|failed|denied|characters|stored|kept|vault|same)\b/i;

/** A passphrase is ordinary words, so only its quotation marks and its place in the sentence give it away. */
export function findQuotedPhrase(
  text: string,
  name: string,
  start: number,
  end: number,
  found: Finding[],
): void {
  const second = FIRST_WORD.test(name) && matchAt(SECOND_WORD, text, end);
  if (!second && !PHRASE_NAME.test(name)) return;
  const nameEnd = second ? endOf(second) : end;
  const mayBeJoined = (valueEnd: number) => name.endsWith("phrase") && text[valueEnd] !== "`";
  const isPhrase = (value: string, valueEnd: number) =>
    (WORDS.test(value) || (mayBeJoined(valueEnd) && JOINED_WORDS.test(value))) &&
    !MESSAGE_WORD.test(value) &&
    isLiteral(value);
  const gap = matchAt(UP_TO_QUOTATION, text, nameEnd);
  const value = gap && valueAt(text, endOf(gap));
  if (value?.quoted && isPhrase(value.text, value.end)) report(text, value, "password", found);
  const [, before = "", words = ""] = matchAt(QUOTATION_BEFORE, text, start) ?? [];
  const beforeEnd = start - words.length;
  if (isPhrase(before, beforeEnd) && matchAt(ENDS_NAME, text, nameEnd))
    found.push({ kind: "password", start: beforeEnd - before.length, end: beforeEnd });
}

const PIN = /(?: code)?(?: is |: ?| ?= ?)["'`]?(\d{4,8})\b/y;

/** Lower-case pins belong to circuit boards and versions. */
export function findPin(text: string, name: string, end: number, found: Finding[]): void {
  const pin = /(?:^|_)PIN$/.test(name) ? matchAt(PIN, text, end) : null;
  if (pin?.[1]) found.push({ kind: "password", start: endOf(pin) - pin[1].length, end: endOf(pin) });
}

const ROW_BEFORE = /(?<=(?:^|\n)(\|[^\n]{0,300}))/y;
const UP_TO_ROWS = /[ *]{0,40}\|[^\n]{0,300}\n\|[-:| ]{3,400}\n/y;
const ROW = /\|[^\n]{0,1000}\n?/y;

/** Finds secrets in a Markdown column that is headed by the name. */
export function findInTable(text: string, start: number, end: number, kind: Kind, found: Finding[]): void {
  const head = matchAt(UP_TO_ROWS, text, end);
  const column = head && matchAt(ROW_BEFORE, text, start)?.[1]?.split("|").length;
  if (!head || !column) return;
  for (let row = matchAt(ROW, text, endOf(head)); row; row = matchAt(ROW, text, endOf(row))) {
    // Another table's rule ends this table. Otherwise each row would be read once for every heading above it.
    if (/^\|[-:| ]{3,}\n/.test(row[0])) return;
    const cells = row[0].split("|", column);
    const cell = cells[column - 1] ?? "";
    const value = cell && valueAt(text, row.index + cells.join("|").length - cell.trimStart().length);
    if (value && isStated(value.text, kind)) report(text, value, kind, found);
  }
}
