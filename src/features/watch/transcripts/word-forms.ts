/** The query gets each word's forms, and the index keeps words as written. So phrases and prefixes stay exact. */
import { stem as porterStem } from "porter2";

const ENDINGS =
  `- s es e y ies ied ed d ing ings ying ie ly ily er ers al ally ity ities ness ful ment ments ance ence
  ant ent ency able ible ability ive ion ions ation ations ate ates ated ating ator ators ize izes ized izing ization
  ic ical ically izer ication ications ional ionality ively ely ably ibility ibilities ement ements encies`
    .split(/\s+/)
    .map((ending) => ending.replace("-", ""));

/** What no stemmer joins. */
const IRREGULAR =
  `build built, write wrote written, rewrite rewrote rewritten, run ran, break broke broken, find found,
  make made, send sent, hang hung, throw threw thrown, lose lost, keep kept, freeze froze frozen, hide hid hidden,
  choose chose chosen, draw drew drawn, speed sped, rebuild rebuilt, child children, index indices, matrix matrices`
    .split(/,\s+/)
    .map((group) => group.split(" "));

const SHORT_HASH_LENGTHS = [7, 8, 9, 10, 11, 12];

/** The other words that a search for this one, in lower case, should find. */
export function formsOf(word: string): string[] {
  // A transcript often has only the start of a commit's hash.
  if (/^(?=.*\d)(?=.*[a-f])[\da-f]{8,64}$/.test(word))
    return SHORT_HASH_LENGTHS.filter((length) => length < word.length).map((length) => word.slice(0, length));
  if (/^[a-z]{2}$/.test(word)) return [`${word}s`];
  if (!/^[a-z]{3,30}$/.test(word)) return [];
  const irregular = IRREGULAR.find((group) => group.some((form) => stem(form) === stem(word))) ?? [];
  const forms = [...sameStem(word), ...irregular, ...(irregular[0] ? sameStem(irregular[0]) : [])];
  // The stemmer sees no plural in "GPUs" or "PDFs".
  if (/(?:..u|^[^aeiouy]+[^aeiouys])s$/.test(word)) forms.push(word.slice(0, -1));
  return [...new Set(forms)].filter((form) => form !== word);
}

/** The stemmer takes "added" and "erring" for forms with a doubled letter, of "ad" and "er". */
function stem(word: string): string {
  return /^(add|err)(?:ed|ing)$/.exec(word)?.[1] ?? porterStem(word);
}

function sameStem(word: string): string[] {
  const root = stem(word);
  const starts = [root, root + root.slice(-1), root.slice(0, -1), root.slice(0, -2), word.slice(0, -3)];
  return starts
    .flatMap((start) => ENDINGS.map((ending) => start + ending))
    .filter((form) => stem(form) === root);
}
