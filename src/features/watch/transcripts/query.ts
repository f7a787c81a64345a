/** Cuts what a person types into the terms to look for. */
import { fold, labelWordOf, spacedForSearch } from "./search-text.ts";
import { formsOf } from "./word-forms.ts";

const MOST_TERMS = 16; // @limit queryTerms
// A pattern of hundreds of words takes seconds to compile.
const MOST_PATTERN_WORDS = 24;
const FILLER = new Set(
  `a an the this that these those some any my our your its their i me we us you it they them he she
  am is are was were be been being do does did done have has had will would can could should
  i'm i've i'd i'll we're we've we'd it's that's there's what's where's didn't don't doesn't wasn't isn't
  of in on at to for from by with about into as and or but so if then than there here
  where when what which who why how please just something thing stuff`.split(/\s+/),
);
/** As in "find the chat where …", which is about the search and not what it is for. */
const LEAD_IN =
  /^(?:(?:find|show|me|which|the|that|a|my|our|in) )*(?:(?:chat|conversation|session)s?|(?<=the |that )(?:one|time)) (?=(?:where|when|about|in which|that|did|was|with|i|we)\b)/i;
/** How and when a chat is remembered, which the chat itself does not say. A quotation is matched first, to be kept. */
const RECALLING =
  /("[^"]+")|(?<!\S)(?:(?:talk|ask)(?:ed|ing) about|discussed|work(?:ed|ing) on|yesterday|recently|the other day|last (?:night|week|month)|(?:\d+|a|a few) (?:day|week|month)s? ago)(?=[.,?!]?(?:\s|$))/gi;
const START_OF_ID = /^(?=.*\d|[a-f-]+$)[\w-]{4,200}$/;

export interface Term {
  /** As the person typed it. */
  text: string;
  words: string[];
  /** Whether the last word may be only the start of a word. */
  isOpen: boolean;
  /** Whole words that may stand for the last one. */
  forms: string[];
  isQuoted: boolean;
  /** Set where the term may be the start of a chat's id. */
  idStart: string | undefined;
  /** Finds the term in folded text. */
  pattern: RegExp;
  /** Wherever the pattern matches a label, one of `labelWordsOf` starts with one of these. */
  labelWords: string[];
}

/** A term for each word or "quoted phrase". Filler words count only in a query that has nothing else. */
export function termsOf(query: string): Term[] {
  const clean = query.toWellFormed().normalize().replaceAll(/[“”]/g, '"').replaceAll("’", "'");
  const telling = termsIn(clean.replace(LEAD_IN, "").replaceAll(RECALLING, "$1"), (word) => !isFiller(word));
  return telling.length > 0 ? telling : termsIn(clean, () => true);
}

function termsIn(query: string, isWanted: (word: string) => boolean): Term[] {
  const terms: Term[] = [];
  for (const part of new Set(query.match(/"[^"]+"|\S+/g))) {
    const isQuoted = /^"[^"]+"$/.test(part);
    const term = (isQuoted || isWanted(part)) && termOf(isQuoted ? part.slice(1, -1) : part, isQuoted);
    if (term && terms.push(term) === MOST_TERMS) break;
  }
  return terms;
}

/** A word in capitals, such as SQL's WHERE, is meant. */
function isFiller(word: string): boolean {
  return !/^[A-Z]{2}/.test(word) && FILLER.has(word.replace(/[.,:;?!]{1,3}$/, "").toLowerCase());
}

function termOf(text: string, isQuoted: boolean): Term | undefined {
  const bare = isQuoted ? text : text.replace(/(?<=\p{L}{3})'s$/u, "");
  const words = (spacedForSearch(bare) ?? bare).match(/[\p{L}\p{N}][\p{L}\p{N}\p{M}]*/gu);
  if (!words) return undefined;
  // A single letter would be the start of nearly everything.
  const isOpen = words.join("").length > 2;
  const shown = words.slice(0, MOST_PATTERN_WORDS).map(fold);
  const last = shown.pop() ?? "";
  const isInflected = !isQuoted && words.length <= MOST_PATTERN_WORDS;
  const forms = isInflected ? formsOf(last).filter((form) => !form.startsWith(last)) : [];
  const start = spacedForSearch(words[0]) ? "" : "(?<![\\p{L}\\p{N}])";
  const ending = forms.length > 0 ? `(?:${last}|(?:${forms.join("|")})(?![\\p{L}\\p{N}]))` : last;
  return {
    ...{ text, words, isOpen, forms, isQuoted },
    idStart: START_OF_ID.test(text) ? text : undefined,
    pattern: new RegExp(start + [...shown, ending].join("[^\\p{L}\\p{N}]*"), "u"),
    labelWords: [words[0], ...(words.length === 1 ? forms : [])].map(labelWordOf),
  };
}

/** The runs of words of which any one counts as the term. */
export function phrasesOf({ words, isOpen, forms }: Term): { words: string[]; isOpen: boolean }[] {
  return [{ words, isOpen }, ...forms.map((form) => ({ words: words.with(-1, form), isOpen: false }))];
}
