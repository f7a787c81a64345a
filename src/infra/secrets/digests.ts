/** Hashes that follow a word such as "token" or "key", where the rest of the sentence says what they are. */
import { type Finding, matchAt } from "./rule.ts";

const CLAUSE_BEFORE = /(?<=((?:[^\n,;.!?]|\.(?=\w)){0,120}))/y;
const COMMIT_HASH = /^(?:[\da-f]{40}|[\da-f]{7,12})$/;
/** The word must be the sentence's subject. "Commit the token" and "the commit signing token" name no commit. */
const NAMES_A_COMMIT =
  /\b(?:commit|(?:hot|bug)?fix|patch|revert|merge|refactor|pr)(?:e?s)?(?= (?:for|of|that|which|\w+ing (?:the|an?))\b)(.*)(?:[a-z]:| is| was) +[`*]*$/i;
/** After one of these, the value is being handed over, whatever else the sentence says. */
const HANDS_OVER =
  /\b(?:us(?:e|es|ing)|with|needs?|this|here|my|our|your|new|set|export|try|and)\b|[:=_]|\b(?:is|was)\b/i;

const CACHE_KEY_BEFORE =
  /\b(?:cache[ds]?|restore)(?: (?:hit|miss|not|found|restored|saved|occurred|on|for|from|with|under|the|input|primary))* keys?(?: is| was|:| ?=)? +["'`*]*$/i;
const BARE_KEY_BEFORE = /(?:^\W*|\b(?:the|with|from|under|for) )key(?: is| was|["']?:| ?=)? *["'`*]*$/i;
const NAMED_DIGEST = /^(?:(?:[A-Za-z]+\d{0,2}|[\d.]{1,8})[-_]{1,2}){1,10}[\da-f]{7,64}$/;
const BUILD_WORD =
  /(?:^|[-_])(?:linux|ubuntu|macos|darwin|windows|node|p?npm|yarn|pip|poetry|go|cargo|rust|gradle|maven|gems|deps|cache)\d*[-_]/i;

export function isDigest(text: string, { kind, start, end }: Finding): boolean {
  const value = text.slice(start, end);
  const clause = matchAt(CLAUSE_BEFORE, text, start)?.[1] ?? "";
  return isCommitHash(value, clause) || (kind === "API key" && isCacheKey(value, clause));
}

function isCommitHash(value: string, clause: string): boolean {
  const subject = COMMIT_HASH.test(value) ? NAMES_A_COMMIT.exec(clause)?.[1] : undefined;
  return subject !== undefined && !HANDS_OVER.test(subject);
}

function isCacheKey(value: string, clause: string): boolean {
  // A hosted cache, such as Redis, calls its password a key too. That is in base64, and no digest.
  if (CACHE_KEY_BEFORE.test(clause)) return /(?:^|[-_:/.])[\da-f]{7,64}(?:$|[-_:/.])/.test(value);
  return BARE_KEY_BEFORE.test(clause) && NAMED_DIGEST.test(value) && BUILD_WORD.test(value);
}
