import { eachMatch, endOf, matchAt, type Rule } from "./rule.ts";

const HEADER = /PRIVATE KEY(?<=BEGIN [A-Z\d ]{0,32})(?: BLOCK)? ?-{0,5}|Private-Lines: \d{1,3}/g;
const FOOTER = /PRIVATE KEY(?<=(-{3,5}END [A-Z\d ]{0,32}))/g;
/** Line breaks, also escaped, quoted, numbered or commented, and the fields of an encrypted key. */
const GAP =
  /(?:[\s"',>#→|]|\\{1,4}[nr]|\+\s|\d{1,5}[\t→]|(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,80}){0,80}/y;
const FULL_LINE = /[A-Za-z\d+/=]{20}[A-Za-z\d+/=]*/y;
const LAST_LINE = /[A-Za-z\d+/=]{1,19}(?=["'\s]{0,4}(?:\\{1,4}[nr]){0,2}["'\s]{0,12}-{3,5} ?END|\.\.\.|…|$)/y;

function afterGap(text: string, index: number): number {
  return index + (matchAt(GAP, text, index)?.[0].length ?? 0);
}

/** Follows the body, not the footer: a pasted key is often cut short, and a header alone is harmless. */
export const findPrivateKeys: Rule = (text, found) => {
  if (!text.includes("PRIVATE KEY") && !text.includes("Private-Lines")) return;
  eachMatch(HEADER, text, (header) => {
    const start = afterGap(text, endOf(header));
    let end = start;
    for (let line = matchAt(FULL_LINE, text, start); line; ) {
      end = endOf(line);
      const next = afterGap(text, end);
      line = matchAt(FULL_LINE, text, next) ?? matchAt(LAST_LINE, text, next);
    }
    if (end === start) return;
    found.push({ kind: "private key", start, end });
    HEADER.lastIndex = end;
  });
  eachMatch(FOOTER, text, (footer) => {
    const edge = endOf(footer) - (footer[1]?.length ?? 0);
    const body = matchAt(BODY_BEFORE, text, edge);
    if (!body?.[1]) return;
    const start = edge - body[1].length;
    found.push({ kind: "private key", start, end: start + body[1].replace(/(?:\r?\n|\\n)$/, "").length });
  });
};

/** Matches the body before a footer, for a key whose top was cut off. */
const BODY_BEFORE =
  /(?<=((?:[A-Za-z\d+/]{60,76}(?:\r?\n|\\n)){1,200}(?:[A-Za-z\d+/=]{1,76}(?:\r?\n|\\n))?))/y;
