import { attempt } from "./errors.ts";

const MOST_LEVELS = 64; // @limit jsonLevels
const MOST_VALUES = 2_000_000; // @limit jsonValues

/**
 * Undefined for what is not JSON, and for what is too deep or has too many values: parsed, a few
 * megabytes of brackets take gigabytes, and overflow the stack of whatever walks them.
 */
export function parseUntrusted(text: string): unknown {
  return isModest(text) ? attempt(() => JSON.parse(text)) : undefined;
}

function isModest(text: string): boolean {
  let levels = 0;
  let values = 0;
  let isInString = false;
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') isInString = !isInString;
    else if (isInString) at += character === "\\" ? 1 : 0;
    else if (character === "]" || character === "}") levels--;
    else if (character === "[" || character === "{" || character === ",") {
      if (character !== ",") levels++;
      if (levels > MOST_LEVELS || ++values > MOST_VALUES) return false;
    }
  }
  return true;
}
