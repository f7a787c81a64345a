/** Finds the sentences of a prompt that read as a rule, a correction or a decision. It goes by wording alone. */

export interface Cue {
  start: number;
  end: number;
  /** 3 for a standing rule, 2 for an order, correction or decision, and 1 for what may be one. */
  weight: number;
}

const LONGEST_SENTENCE = 400;
const CONTEXT = 120;

/** Whole words. `\b` knows only ASCII, and makes no sense for scripts without spaces. */
function words(...lists: string[]): string {
  return `(?<![\\p{L}\\d_])(?:${lists.join("|").replaceAll("'", "['’]?")})(?![\\p{L}\\d_])`;
}

function anyOf(...patterns: string[]): RegExp {
  return new RegExp(patterns.join("|"), "iu");
}

/** At the start of a clause, where a verb gives an order. */
function opening(...lists: string[]): string {
  const lead = words("please|pls|and|but|also|so|just|oh|ok|okay|btw|(?:you|we) (?:should|must|can|will)");
  return `(?:^[^\\p{L}]{0,8}|[,:;(—–] ?| - )(?:${lead},? ){0,3}${words(...lists)}`;
}

const IDIOMS = new RegExp(
  words(
    "never ?mind|as always|don't (?:worry|know|understand|see|get it|remember|mind)|no (?:problem|worries|idea|rush)",
    "must (?:be|have) (?:a|an|the|some\\w*|been|missed)|nothing wrong|what(?:'s| is| went) wrong",
  ),
  "giu",
);

const RULE = anyOf(
  opening("never|always|under no circumstances|whenever you|every time you|at no point"),
  words(
    "from (?:now|here) on|going forward|in (?:the )?future|(?:standing|ground|house|new|one|golden) rules?|as a rule",
    "(?:do not|don't) ever|must (?:not|never|always)|mustn't|(?:should|shall|may) (?:never|always)|off.limits",
    "(?:is|are) (?:forbidden|prohibited|banned|not allowed)|without (?:asking|my)|no longer appl\\w+|at all times",
    // German, French, Spanish, Portuguese, Italian, Dutch, Polish and Russian.
    "niemals|ab (?:jetzt|sofort)|auf keinen fall|keinesfalls|désormais|à partir de maintenant|ne \\S{1,30} jamais|n'\\S{1,30} jamais",
    "nunca|jamás|a partir de (?:ahora|agora)|de ahora en adelante|d'ora in poi|non \\S{1,30} mai|nooit|vanaf nu|nigdy|od teraz",
    "никогда|отныне|ни в коем случае",
  ),
  opening("immer|nie|toujours|jamais|siempre|sempre|altijd|zawsze|всегда"),
  `${words("rules?|important|remember|constraints?|requirements?|conventions?|policy|regeln?|règles?|reglas?|regras?|правил[оа]")}\\** ?:`,
  "永远不|绝对不|绝不|千万不|禁止|从现在|以后都|务必|絶対|今後|必ず|절대|앞으로|항상|반드시",
);

const ORDER = anyOf(
  opening(
    "do not|don't|avoid|stop \\w+ing|only|make sure|be sure|ensure|remember|prefer|use|stick (?:to|with)|exclude",
    "keep(?! going| at it| it up| on)|leave|no(?=[,.!:]| more)|nope|wait(?=[,.!])|actually|correction|note|not that",
    "nein|non|não|нет",
  ),
  words(
    "instead|rather than|(?:that's|that is|this is|it's|you're) (?:wrong|incorrect|not (?:right|what|correct))",
    "i (?:said|meant|told you|prefer|don't want|do not want)|i'd rather|scratch that|changed my mind|on second thoughts?",
    "decided|decision|agreed|settled on|(?:go|going) with|(?:let's|we'll|we will|we) (?:use|keep|drop|stick|stay|switch)",
    "must|(?:has|have|needs?) to (?:be|stay|remain)|(?:should|can)(?: not|n't|not|'t) (?:be|use|change|touch)|may now|can now",
    "immer|nie|stattdessen|entschieden|bitte (?:nicht|keine?)|darf nicht|toujours|jamais|plutôt|au lieu de|décidé|ne \\S{1,30} pas",
    "siempre|sempre|en (?:vez|lugar) de|em vez de|decidi(?:do|mos)|no (?:uses|toques|incluyas|cambies|borres|hagas)",
    "invece|deciso|altijd|in plaats van|zawsze|zamiast|всегда|вместо|решили|нельзя|не (?:надо|нужно|используй|трогай)",
  ),
  ", not \\S",
  "不要|不能|必须|总是|始终|改用|决定|不对|ないで|代わりに|ことにし|常に|違います|지 ?마|대신|결정",
);

const HINT = anyOf(
  words(
    "never|always|only|should|shouldn't|do not|don't|wrong|except|unless|important|required?|means|let's|i want|we want",
  ),
);
const SHOUTED = /\b(?:NEVER|ALWAYS|MUST|DO NOT|DON'?T|ONLY|IMPORTANT)\b/;

const SENTENCE =
  /\S(?:[^\n.!?。！？]|(?<=\b(?:e\.g|i\.e|etc|vs)|^\s{0,8}\d{1,2})\.|[.!?](?=\S))*[.!?。！？]?/gm;
const LIST_ITEM = /^(?:[-*•]|\d{1,2}[.)]) /;
const MACHINE_TEXT =
  /^(?:\[?\d{4}-\d\d-\d\d|\[?\d\d:\d\d|at \S+ \(|\/\/|\/\*|[\w.]*(?:Error|Exception|Warning):|npm (?:WARN|ERR)|\[?(?:INFO|WARN|ERROR|DEBUG)\b)|[{};]$/;

export function cuesIn(prompt: string): Cue[] {
  // Pasted code is blanked, so that the positions stay.
  const text = prompt.replaceAll(/```.*?```/gs, (code) => "\n".repeat(code.length));
  const cues: Cue[] = [];
  let heading = 0;
  for (const { 0: sentence, index } of text.matchAll(SENTENCE)) {
    const isItem = LIST_ITEM.test(sentence);
    if (!isItem && text[index - 1] === "\n") heading = 0;
    const { weight, at } = weigh(sentence.trimEnd());
    // The items under a line such as "Rules:" are rules, however they are worded.
    const inherited = Math.max(weight, heading);
    if (/:\**\s*$/.test(sentence)) heading = inherited;
    if (inherited === 0) continue;
    const skipped = sentence.length > LONGEST_SENTENCE ? Math.max(0, at - CONTEXT) : 0;
    const end = index + Math.min(sentence.length, skipped + LONGEST_SENTENCE);
    cues.push({ start: index + skipped, end, weight: inherited });
  }
  return cues;
}

/** `at` is where the deciding words are. */
function weigh(sentence: string): { weight: number; at: number } {
  if (MACHINE_TEXT.test(sentence)) return { weight: 0, at: 0 };
  const plain = sentence.replaceAll(IDIOMS, (idiom) => "_".repeat(idiom.length));
  const isQuestion = /[?？]$/.test(plain) && !/\b(?:can|could|would|will) you\b/i.test(plain);
  for (const [pattern, weight] of [
    [SHOUTED, 3],
    [RULE, 3],
    [ORDER, 2],
    [HINT, 1],
  ] as const) {
    const at = plain.search(pattern);
    if (at >= 0) return { weight: isQuestion ? weight - 1 : weight, at };
  }
  return { weight: 0, at: 0 };
}
