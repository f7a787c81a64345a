/** Tells a new chat of an earlier one that was cut off. The hook has no time for the index, so this reads the files. */

import { join } from "node:path";
import { trueName } from "../../core/letter-case.ts";
import { isWithin } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { ago, quote } from "../../core/text.ts";
import { type HookFiles, isPlainId } from "../../features/conversations/hook-files.ts";
import { hostChatOf } from "../../features/conversations/host-chat.ts";
import type { Agent } from "../../features/watch/agents/agent.ts";
import { AGENTS, agentNamed } from "../../features/watch/agents/registry.ts";
import { Removals } from "../../features/watch/removals.ts";
import { statusOf } from "../../features/watch/rows/activity.ts";
import { cutOffOf, describeCutOff } from "../../features/watch/rows/cut-off.ts";
import { readLiveState } from "../../features/watch/rows/live.ts";
import { outlineOf } from "../../features/watch/transcript-end.ts";
import type { Digest } from "../../features/watch/transcripts/digest.ts";
import { lookAgain, namesStillIn, type TranscriptFile } from "../../features/watch/transcripts/files.ts";
import { worktreeOf } from "./reminders.ts";

const RECENT_DAYS = 3; // @limit cutOffMentionDays
const RECENT_MS = RECENT_DAYS * 24 * 3600 * 1000;
/** Once the person has had this many newer chats in the folder, they have moved on. */
const LATEST_CHATS = 3; // @limit cutOffMentionChats
// These two bound the time, whatever the number of transcripts.
const MOST_LOOKED_AT = 2000;
const MOST_OPENED = 30;

export function cutOffChatIn(
  cwd: string | undefined,
  ownId: string,
  files: HookFiles,
  { agentHomes, home }: Settings,
): string | undefined {
  if (!cwd) return undefined;
  const worktree = worktreeOf(trueName(cwd)) ?? trueName(cwd);
  const isHere = (folder = "") =>
    folder !== "" &&
    isWithin(trueName(folder), worktree) &&
    (worktreeOf(trueName(folder)) ?? worktree) === worktree;
  const newest = AGENTS.flatMap((agent) => recentFiles(agent, agentHomes[agent.name], worktree))
    .sort((a, b) => b.mtimeMs - a.mtimeMs)
    .slice(0, MOST_OPENED);
  const seen = new Set<string>();
  let live: ReturnType<typeof readLiveState> | undefined;
  for (const file of newest) {
    if (seen.size === LATEST_CHATS) break;
    const agent = agentNamed(file.agent);
    const lastFolder = agent.endOf(file).cwd;
    if (lastFolder && !isHere(lastFolder)) continue;
    const outline = outlineOf(file);
    const { summary } = outline;
    const { chatId: id = file.name, lastAt } = summary;
    if (!summary.isMain || !lastAt || !isHere(lastFolder ?? summary.cwd)) continue;
    if (id === ownId || seen.has(id) || !isPlainId(id)) continue;
    seen.add(id);
    const isHandedOff = files
      .openHandoffs()
      ?.some(
        (one) =>
          one.hostChat === hostChatOf(id, agent.name) &&
          lastWorkIn(outline) <= (one.claimedAt ?? one.createdAt),
      );
    if (isHandedOff || new Removals(home).has(id) || Date.now() - Date.parse(lastAt) > RECENT_MS) continue;
    live ??= readLiveState(agentHomes, files);
    const evidence = { session_id: id, agent: agent.name, summary, hasTranscript: true, lastAt };
    const cutOff = cutOffOf(summary, statusOf(evidence, live).activity);
    if (!cutOff) continue;
    const { custom, ai, firstPrompt, lastPrompt } = summary.titles;
    const title = custom || ai || firstPrompt || lastPrompt;
    return [
      `Sessionwell: the ${agent.label} chat ${id}${title ? ` ${quote(title)}` : ""}, last active in this folder ${ago(lastAt)}, ${describeCutOff(cutOff)}.`,
      "Nothing has been claimed. Mention this to the user, and call session_resume with that chat_id only if they want to carry it on.",
    ].join("\n");
  }
  return undefined;
}

/** The agent's recently written chats. Names are taken from the end, since they mostly begin with a date. */
function recentFiles(agent: Agent, home: string, worktree: string): TranscriptFile[] {
  const found: TranscriptFile[] = [];
  let looks = MOST_LOOKED_AT;
  for (const layout of agent.layouts) {
    const visit = (above: string[]) => {
      for (const entry of namesStillIn(join(home, layout.folder, ...above))
        .sort()
        .reverse()) {
        if (looks <= 0) return;
        const parts = [...above, entry];
        if (parts.length < layout.depth) {
          if (layout.leadsOn(parts) && (layout.mayBeOf?.(parts, worktree) ?? true)) visit(parts);
          continue;
        }
        const name = entry.endsWith(".jsonl") ? layout.nameOf(parts) : undefined;
        if (!name || name.isAgents) continue;
        looks--;
        const file = lookAgain({ ...name, agent: agent.name, path: join(home, layout.folder, ...parts) });
        if (file && Date.now() - file.mtimeMs < RECENT_MS) found.push(file);
      }
    };
    visit([]);
  }
  return found;
}

/** Leaving a chat with /exit adds records too, and is no work. */
function lastWorkIn({ items, responses }: Digest): string {
  const asked = [...items.values()].flatMap(([kind, , at]) => (kind === "prompt" ? [at] : []));
  const answered = [...responses.values()].map((response) =>
    new Date((response[5] ?? 0) * 1000).toISOString(),
  );
  return [...asked, ...answered].sort().at(-1) ?? "";
}
