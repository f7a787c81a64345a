import type { Settings } from "../../core/settings/settings.ts";
import type { Returned } from "../../core/tool.ts";
import { handoffMarkdown } from "../../features/handoffs/markdown.ts";
import type { handedOff, ListedHandoff, resumed } from "../../features/handoffs/shapes.ts";
import { createHandoff, listHandoffs, sessionResume } from "../../features/handoffs/tools.ts";
import type { JsonOption } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

type Listed = { handoffs: ListedHandoff[]; damaged?: string[] };

export async function list(settings: Settings, options: JsonOption): Promise<void> {
  const client = await ToolClient.open(settings);
  await client.perform(listHandoffs, {}, options, ({ handoffs, damaged = [] }: Listed) => {
    const cells = (one: ListedHandoff) => [
      one.handoff_id,
      one.state,
      one.age,
      one.worktree ?? "",
      one.branch ?? "",
      one.summary_title ?? "",
    ];
    if (handoffs.length === 0 && damaged.length > 0) return damaged;
    if (handoffs.length === 0)
      return [
        "No handoffs. Ask your agent to hand its chat off, or run: sessionwell handoff create --from SESSION",
      ];
    return [
      client.table(["HANDOFF", "STATE", "WRITTEN", "WORKTREE", "BRANCH", "TITLE"], handoffs, cells),
      ...damaged,
    ];
  });
}

export async function show(settings: Settings, handoff_id: string, options: JsonOption): Promise<void> {
  const client = await ToolClient.open(settings);
  // A blank id would be read as none, and then another handoff might be chosen.
  const input = { handoff_id: handoff_id.trim() || "none", preview: true };
  await client.perform(sessionResume, input, options, (handoff: Returned<typeof resumed>) => [
    handoffMarkdown(handoff),
  ]);
}

export async function create(settings: Settings, options: JsonOption & { from: string }): Promise<void> {
  const client = await ToolClient.open(settings);
  await client.perform(
    createHandoff,
    { from: options.from },
    options,
    (result: Returned<typeof handedOff>) => [
      ...result.not_checked.map((what) => `Not checked: ${what}`),
      "Paste this into a new chat:",
      result.resume_phrase,
    ],
  );
}
