import highlighter from "highlight.js/lib/common";
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

// Colouring a longer text would hold the page up.
const LONGEST_COLOURED = 50_000;
const GRAMMARS = new Map(Object.entries({ python3: "python", node: "javascript" }));

/** `language` is a language's name or a file's extension. One that is not known gives plain text. */
export function Code({ language = "", text }: { language?: string | undefined; text: string }): JSX.Element {
  const coloured = useMemo(() => {
    const grammar = GRAMMARS.get(language) ?? language;
    if (text.length > LONGEST_COLOURED || !highlighter.getLanguage(grammar)) return;
    return highlighter.highlight(text, { language: grammar, ignoreIllegals: true }).value;
  }, [language, text]);
  return (
    <pre class="source">
      {coloured === undefined ? (
        <code key="plain">{text}</code>
      ) : (
        // The highlighter escapes the text that it wraps.
        <code key="coloured" dangerouslySetInnerHTML={{ __html: coloured }} />
      )}
    </pre>
  );
}
