/** What a handoff from a transcript says besides the chat's own words. */
import { shorten } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import { causeOf } from "../watch/rows/cut-off.ts";
import type { detailed } from "../watch/rows/shapes.ts";
import { LONGEST_PROMPT } from "./shapes.ts";
import type { StoredHandoff } from "./store.ts";

const MOST_OF_EARLIER = 12_000;
const LEAST_OF_EARLIER = 200;

type Story = Returned<typeof detailed>;

/** Adds how the chat ended, and its earlier handoff: a chat that began from one has its goal only there. */
export function withContext(prompt: string, { cut_off }: Story, earlier: StoredHandoff | undefined): string {
  const ending = cut_off && `The chat ${causeOf(cut_off)}, so its last request may be half done.`;
  const text = ending ? `${ending} ${prompt}` : prompt;
  if (!earlier) return text;
  const heading = `\n\n## Background: the earlier handoff ${earlier.handoff_id}\n\nIt is from ${earlier.created_at}, and what is above is newer.\n\n`;
  const room = Math.min(MOST_OF_EARLIER, LONGEST_PROMPT - text.length - heading.length);
  const quoted = earlier.handoff.handoff_prompt.replaceAll(/^/gm, "> ");
  return text + heading + shorten(quoted, Math.max(LEAST_OF_EARLIER, room));
}

interface Known {
  /** Whether the chat's calls to Sessionwell are known. */
  isKnown: boolean;
  /** Whether the chat holds sessions in other workspaces. */
  hasLeftSome: boolean;
  /** An earlier handoff of the chat's, which another chat has claimed. */
  claimed: StoredHandoff | undefined;
}

/** What cannot be known of a chat from outside it. */
export function gapsOf(story: Story, { isKnown, hasLeftSome, claimed }: Known): string[] {
  return [
    `Changes to the files and sessions between the chat's last activity, at ${story.last_activity_at ?? "an unknown time"}, and this handoff: they were first looked at then.`,
    story.prompts.length === 0 && `The chat's prompts: none is known.${story.note ? ` ${story.note}` : ""}`,
    story.indexing && "The chat's latest part: transcripts were still being indexed.",
    story.watch_state === "stopped" && "What the chat has done since it was last watched.",
    story.activity === "unknown" && "Whether the chat is still working.",
    !isKnown &&
      "The chat's rules and code sessions: no call to Sessionwell is known to be from it. session_list shows all sessions.",
    hasLeftSome && "The chat's sessions in other workspaces, which are left out.",
    claimed &&
      `The sessions that went to ${claimed.claimedBy} with the earlier handoff ${claimed.handoff_id}.`,
  ].flatMap((gap) => gap || []);
}
