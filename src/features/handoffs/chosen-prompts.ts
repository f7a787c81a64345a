/** Chooses what a handoff quotes of a chat's prompts, when they do not all fit. */
import { cuesIn } from "./rule-cues.ts";

const ALL_PROMPTS = 16_000; // @limit quotedPromptCharacters
// How much of a prompt's start is quoted.
const START = { first: 4000, last: 1500, recent: 500, aroundCue: 400, other: 1500 };
const RECENT = 3;
const GAP = "[…]";

export interface Prompt {
  text: string;
  rewound?: boolean | undefined;
}

export interface Choice {
  /** In order of time. Each is a Markdown quote under the prompt's number. */
  quotes: string[];
  leftOut: number;
  shortened: number;
  rewound: number;
}

type Span = [start: number, end: number];

/** The parts of one prompt that have been chosen so far. */
interface Excerpt {
  number: number;
  text: string;
  spans: Span[];
  quote: string;
}

export function choosePrompts(prompts: Prompt[], characters = ALL_PROMPTS): Choice {
  const excerpts = prompts.flatMap(({ text, rewound }, index): Excerpt[] =>
    rewound ? [] : [{ number: index + 1, text, spans: [], quote: "" }],
  );
  let room = characters;
  const take = (excerpt: Excerpt | undefined, span: Span): boolean => {
    if (!excerpt) return false;
    const spans = joined(excerpt.text, [...excerpt.spans, span]);
    const quote = quoteOf(excerpt, spans);
    const growth = quote.length - excerpt.quote.length + (excerpt.quote ? 0 : "\n\n".length);
    if (growth > room) return false;
    room -= growth;
    Object.assign(excerpt, { spans, quote });
    return true;
  };
  const newestFirst = excerpts.toReversed();

  take(excerpts[0], [0, START.first]);
  take(newestFirst[0], [0, START.last]);
  for (const excerpt of newestFirst.slice(1, RECENT)) take(excerpt, [0, START.recent]);
  const cues = rankedCues(newestFirst);
  const takeCues = (isWanted: (weight: number) => boolean) => {
    const taken = cues.filter(({ excerpt, span, weight }) => isWanted(weight) && take(excerpt, span));
    // "No, not that one" means little without the rest of its prompt.
    for (const { excerpt } of taken)
      if (excerpt.text.length <= START.aroundCue) take(excerpt, [0, START.aroundCue]);
  };
  takeCues((weight) => weight > 1);
  takeCues((weight) => weight <= 1);
  for (const length of [START.other, characters])
    for (const excerpt of newestFirst) take(excerpt, [0, length]);

  const quoted = excerpts.filter(({ quote }) => quote);
  return {
    quotes: quoted.map(({ quote }) => quote),
    leftOut: excerpts.length - quoted.length,
    shortened: quoted.filter(({ text, spans: [span] }) => span && span[1] - span[0] < text.length).length,
    rewound: prompts.length - excerpts.length,
  };
}

/** The weightiest first. Among equals the shortest come first, so that most fit, and age plays no part. */
function rankedCues(newestFirst: Excerpt[]): { excerpt: Excerpt; span: Span; weight: number }[] {
  const said = new Set<string>();
  const cues = newestFirst.flatMap((excerpt) =>
    cuesIn(excerpt.text).flatMap(({ start, end, weight }) => {
      const sentence = excerpt.text.slice(start, end).toLowerCase();
      const form = sentence.replaceAll(/\d+/g, "0");
      if (said.has(sentence)) return [];
      // A sentence that returns with other numbers is a routine, or has been overtaken.
      const cue = { excerpt, span: [start, end] as Span, weight: said.has(form) ? weight - 1.5 : weight };
      said.add(sentence).add(form);
      return [cue];
    }),
  );
  return cues.sort((a, b) => b.weight - a.weight || a.span[1] - a.span[0] - (b.span[1] - b.span[0]));
}

/** Sorts the spans, and joins those between which a gap would save nothing. */
function joined(text: string, spans: Span[]): Span[] {
  const result: Span[] = [];
  for (const [start, end] of spans.toSorted(([a], [b]) => a - b)) {
    const last = result.at(-1);
    const stop = end + GAP.length >= text.length ? text.length : end;
    if (last && start <= last[1] + GAP.length) last[1] = Math.max(last[1], stop);
    else result.push([start <= GAP.length && !last ? 0 : start, stop]);
  }
  return result;
}

function quoteOf({ number, text }: Excerpt, spans: Span[]): string {
  const parts = spans.flatMap(([start, end]) => [
    ...(start > 0 ? [GAP] : []),
    text.slice(start, end).toWellFormed(),
  ]);
  if ((spans.at(-1)?.[1] ?? 0) < text.length) parts.push(GAP);
  return `Prompt ${number}:\n${parts.join(" ").replaceAll(/^/gm, "> ")}`;
}
