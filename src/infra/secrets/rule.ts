/** A closed list, so that a mask marker cannot be made to carry anything else. */
export const KINDS = [
  "AWS key",
  "Anthropic key",
  "GitHub token",
  "GitLab token",
  "Google credential",
  "Slack token",
  "Stripe key",
  "API key",
  "JWT",
  "cookie",
  "credential",
  "password",
  "private key",
  "token",
  "webhook",
] as const;

export type Kind = (typeof KINDS)[number];

export interface Finding {
  kind: Kind;
  start: number;
  end: number;
}

export type Rule = (text: string, found: Finding[]) => void;

/** What the rules see in place of a marker: one character that holds no keyword and ends no value. */
export const MASKED = "\ufffc";

/** `matchAll` copies its pattern on each call, which costs more than searching a short text. */
export function eachMatch(pattern: RegExp, text: string, visit: (match: RegExpExecArray) => void): void {
  pattern.lastIndex = 0;
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) visit(match);
}

export function matchAt(sticky: RegExp, text: string, index: number): RegExpExecArray | null {
  sticky.lastIndex = index;
  return sticky.exec(text);
}

export function endOf(match: RegExpExecArray): number {
  return match.index + match[0].length;
}

export function anyOf(flags: string, ...patterns: RegExp[]): RegExp {
  return new RegExp(patterns.map((pattern) => pattern.source).join("|"), flags);
}
