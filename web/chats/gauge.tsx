import type { JSX } from "preact";
import type { Chat } from "../api.ts";
import { compact } from "../format.ts";

// Where a handoff is first advised, and where the agent is about to compact.
const [FULL, CRITICAL] = [75, 90];

/** With no known window there is no bar, since it would be a guess. */
export function Gauge({ chat }: { chat: Chat }): JSX.Element | null {
  const { context_tokens: tokens, context_percent: percent, context_window: window } = chat;
  if (tokens === null) return null;
  if (percent === null || !window)
    return (
      <span
        class="gauge"
        title="The window's size is not known. `sessionwell setup` installs the hooks that tell it."
      >
        {compact(tokens)} context
      </span>
    );
  const tone = percent >= CRITICAL ? "bad" : percent >= FULL ? "warn" : "";
  return (
    <span
      class={`gauge ${tone}`}
      title={`${compact(tokens)} of ${compact(window.tokens)} tokens: ${window.source}`}
    >
      <progress max={100} value={percent} aria-label="Context used" />
      {percent}%
    </span>
  );
}
