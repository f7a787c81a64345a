import { findCallArguments, findCommandPasswords } from "./commands.ts";
import { findNamedValues } from "./named-values.ts";
import { findPrivateKeys } from "./private-keys.ts";
import { beforeEdits, type Edit, merged, rewrite } from "./rewriting.ts";
import { eachMatch, endOf, type Finding, KINDS, MASKED } from "./rule.ts";
import { findTokens } from "./tokens.ts";
import { findUrlSecrets } from "./urls.ts";

export interface Secret {
  /** A short name for people, such as "GitHub token". */
  kind: string;
  start: number;
  end: number;
}

/** When two rules find the same value, the earlier rule names it. */
const RULES = [
  findPrivateKeys,
  findTokens,
  findUrlSecrets,
  findCommandPasswords,
  findNamedValues,
  findCallArguments,
];
const MARKER = new RegExp(`\\[secret: (?:${KINDS.join("|")})\\]`, "g");
const INVISIBLE =
  /[\u00ad\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]|\u034f|[\ufe00-\ufe0f]|\udb40[\udc00-\uddef]/g;
/** One class is far quicker to search for than several. */
const MAYBE_INVISIBLE = /[\u00ad-\u200f\u202a-\u2069\udb40-\ufeff]/;
const MOST_ROUNDS = 6;

function editsFor(pattern: RegExp, text: string, replacement: string): Edit[] {
  const edits: Edit[] = [];
  eachMatch(pattern, text, (match) => edits.push({ start: match.index, end: endOf(match), replacement }));
  return edits;
}

function applyRules(text: string): Finding[] {
  const found: Finding[] = [];
  for (const rule of RULES) rule(text, found);
  return found.length === 0 ? found : merged(found);
}

/** Reads with and without invisible characters: one can split a token, or be all that sets it apart. */
function scanVisible(text: string): Finding[] {
  const found = applyRules(text);
  if (!MAYBE_INVISIBLE.test(text)) return found;
  const edits = editsFor(INVISIBLE, text, "");
  if (edits.length === 0) return found;
  return merged([...beforeEdits(applyRules(rewrite(text, edits)), edits), ...found]);
}

export function isMasked(text: string): boolean {
  return text.includes("[secret: ");
}

function scan(text: string): Finding[] {
  if (!isMasked(text)) return scanVisible(text);
  const edits = editsFor(MARKER, text, MASKED);
  return merged(beforeEdits(scanVisible(rewrite(text, edits)), edits));
}

function markersFor(secrets: Secret[]): Edit[] {
  return secrets.map(({ kind, start, end }) => ({ start, end, replacement: `[secret: ${kind}]` }));
}

/** The offsets of each secret value, sorted and not overlapping. */
export function findSecrets(text: string): Secret[] {
  let found = scan(text);
  if (found.length === 0) return found;
  // Masking one value can bring another within a rule's reach, so the masked text is read again.
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const edits = markersFor(found);
    const more = scan(rewrite(text, edits));
    if (more.length === 0) return found;
    found = merged([...found, ...beforeEdits(more, edits)]);
  }
  // Only a text built to defeat the screen gets here. Hiding all of it keeps the time linear and leaks nothing.
  return [{ kind: "credential", start: 0, end: text.length }];
}

/** Replaces each secret value with `[secret: KIND]`. Nothing is found in the result. */
export function mask(text: string): string {
  return rewrite(text, markersFor(findSecrets(text)));
}
