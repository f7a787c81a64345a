import { shorten } from "../../../core/text.ts";

const LAST_PART = 2000;
const LONGEST_QUESTION = 300;
const SHORT_REMARK = 200;
const FENCED = /^ *```.*?(?:^ *```|(?!.))/gms;
const LIST_MARK = /^(?:[-*•]|\d{1,2}[.)]|\(?[A-Za-z]\)|\*\*(?:Option|\d))\s*/;
const SENTENCE_BREAK = /(?<=[.!?][*_)]{0,3}) +|(?<=[。！？])/;
const ASKS = /[?？؟][*_)]{0,3}$/;
const ADDRESSED = /\b(?:you|your|shall|should|want|which|prefer|ok|okay|proceed)\b|[吗呢]|か？/i;

/**
 * The question with which a masked reply hands the turn back. Choices and a short remark may follow it, if it speaks
 * to the reader: "Why did it fail? The path was wrong." asks nothing.
 */
export function questionIn(reply: string): string | undefined {
  if (!/[?？؟]/.test(reply.slice(-LAST_PART))) return undefined;
  const lines = reply.replaceAll(FENCED, "").slice(-LAST_PART).toWellFormed().split("\n");
  let [isLast, remarks] = [true, 0];
  for (const line of lines.map((text) => text.trim()).reverse()) {
    if (!line) continue;
    if (/^[>|]/.test(line)) return undefined;
    const sentences = line.replace(LIST_MARK, "").split(SENTENCE_BREAK);
    const last = sentences.findLastIndex((sentence) => ASKS.test(sentence));
    const first = sentences.findLastIndex((sentence, at) => at < last && !ASKS.test(sentence)) + 1;
    const question = sentences.slice(first, last + 1).join(" ");
    if (question && ((isLast && last === sentences.length - 1) || ADDRESSED.test(question)))
      return shorten(
        question.replaceAll(/^#+ |\*\*/g, "").replaceAll(/[\s\p{Cc}]+/gu, " "),
        LONGEST_QUESTION,
      );
    isLast = false;
    if (!LIST_MARK.test(line) && (++remarks > 1 || line.length > SHORT_REMARK)) return undefined;
  }
  return undefined;
}
