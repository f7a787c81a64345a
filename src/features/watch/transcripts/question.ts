import { shorten } from "../../../core/text.ts";

const LAST_PART = 2000;
const LONGEST_QUESTION = 300;
const SHORT_REMARK = 200;
const FENCED = /^ *```.*?(?:^ *```|(?!.))/gms;
const LIST_MARK = /^(?:[-*•]|\d{1,2}[.)]|\(?[A-Za-z]\)|\*\*(?:Option|\d))\s*/;
const SENTENCE_BREAK = /(?<=[.!?][*_)]{0,3})(?<!\b(?:e\.g|i\.e|vs)\.) +|(?<=[。！？])/;
const ASKS = /[?？؟][*_)]{0,3}$/;
const ADDRESSED = /\b(?:you|your|shall|should|want|which|prefer|ok|okay|proceed)\b|[吗呢]|か？/i;
/** An offer whose choices follow it, with or without a question mark after the last. */
const OFFER =
  /(?:^|(?<=[.!] )|\*\*)(?:Would you (?:like|prefer|rather)|Do you want|Want me|Should I|Shall I)\b[^.?!]{0,200}:\**$/;

/**
 * The question with which a masked reply hands the turn back. Choices and a short remark may follow it, if it speaks
 * to the reader: "Why did it fail? The path was wrong." asks nothing.
 */
export function questionIn(reply: string): string | undefined {
  if (!/[?？؟]|:\**\n/.test(reply.slice(-LAST_PART))) return undefined;
  const lines = reply.replaceAll(FENCED, "").slice(-LAST_PART).toWellFormed().split("\n");
  const lastFirst = lines.flatMap((line) => line.trim() || []).reverse();
  const question = offerIn(lastFirst) ?? lastQuestionIn(lastFirst);
  return (
    question &&
    shorten(question.replaceAll(/^#+ |\*\*/g, "").replaceAll(/[\s\p{Cc}]+/gu, " "), LONGEST_QUESTION)
  );
}

function offerIn(lastFirst: string[]): string | undefined {
  const at = lastFirst.findIndex((line) => !LIST_MARK.test(line));
  const offer = at > 0 && OFFER.exec(lastFirst[at] ?? "")?.[0];
  return offer ? [offer, ...lastFirst.slice(0, at).reverse()].join(" ") : undefined;
}

function lastQuestionIn(lastFirst: string[]): string | undefined {
  let [isLast, remarks] = [true, 0];
  for (const line of lastFirst) {
    // A heading's question is answered by what stands under it.
    if (line.startsWith(">") || (line.startsWith("#") && remarks > 0)) return undefined;
    if (line.startsWith("|")) {
      isLast = false;
      continue;
    }
    const sentences = line.replace(LIST_MARK, "").split(SENTENCE_BREAK);
    const last = sentences.findLastIndex((sentence) => ASKS.test(sentence));
    const first = sentences.findLastIndex((sentence, at) => at < last && !ASKS.test(sentence)) + 1;
    const question = sentences.slice(first, last + 1).join(" ");
    if (question && ((isLast && last === sentences.length - 1) || ADDRESSED.test(question))) return question;
    isLast = false;
    if (!LIST_MARK.test(line) && (++remarks > 1 || line.length > SHORT_REMARK)) return undefined;
  }
  return undefined;
}
