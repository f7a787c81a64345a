import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../core/errors.ts";
import { trueName } from "../../core/letter-case.ts";
import { LARGEST_PAGE } from "../../core/paging.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { counted, quote } from "../../core/text.ts";
import type { Result, Returned } from "../../core/tool.ts";
import { latestLimits } from "../../features/watch/costs/plan-limits.ts";
import type { detailed, listed, Row } from "../../features/watch/rows/shapes.ts";
import {
  deleteClaudeCodeSession,
  getClaudeCodeSession,
  listAtOnce,
  listClaudeCodeSessions,
  pruneClaudeCodeSessions,
  updateClaudeCodeSession,
} from "../../features/watch/tools.ts";
import { isPrunable } from "../../features/watch/watch.ts";
import { cutOffOf } from "./gc.ts";
import { confirm, EXIT, type JsonOption, printable, withProgress } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";
import { costLine, planLines, sessionStory, sessionTable } from "./watch-view.ts";

const USUAL_ROWS = 30;
const FOLLOW_EVERY_MS = 1000;
const CLEAR_SCREEN = "\x1b[H\x1b[J";
// The header, the sentences under the table, and the cursor's line.
const OTHER_LINES = 13;

type Listed = Returned<typeof listed>;

interface ListOptions extends JsonOption {
  agent?: string;
  query?: string;
  activity?: string;
  in?: string;
  since?: string;
  until?: string;
  all?: boolean;
  follow?: boolean;
}

export async function list(settings: Settings, options: ListOptions): Promise<void> {
  const client = await ToolClient.open(settings);
  const { agent = "all", query, activity, since, until } = options;
  const input = {
    agent,
    query,
    activity,
    since,
    until,
    project: options.in?.startsWith(".") ? trueName(options.in) : options.in,
  };
  const isForPerson = process.stdout.isTTY && !options.json && !options.all;
  const isLiveScreen = options.follow && process.stdout.isTTY && !options.json;
  for (let shown = ""; ; await sleep(FOLLOW_EVERY_MS)) {
    const page_size = isLiveScreen
      ? Math.min(LARGEST_PAGE, Math.max(1, process.stdout.rows - OTHER_LINES))
      : USUAL_ROWS;
    const first = await withProgress((progress) =>
      client.ask<Listed>(
        isForPerson ? listAtOnce : listClaudeCodeSessions,
        { ...input, page_size },
        progress,
      ),
    );
    const wantsAll = first.next_cursor && (options.all || options.json);
    const page = wantsAll ? { ...first, sessions: await allRows(client, input), next_cursor: null } : first;
    const view = options.json ? JSON.stringify(page) : viewOf(page, totalsName(client, agent, page));
    if (view !== shown) console.log(isLiveScreen ? CLEAR_SCREEN + view : view);
    if (!options.follow && !first.indexing) return;
    shown = view;
  }
}

/** The totals follow the agent and the workspace, and no other filter. */
function totalsName(client: ToolClient, agent: string, { totals }: Listed): string {
  const workspace = client.workspaceNameOf(totals.workspace_id);
  return `all ${agent === "all" ? "" : `${agent} `}chats${workspace ? ` in the workspace ${quote(workspace)}` : ""}`;
}

function viewOf({ sessions, next_cursor, totals, reply_lines }: Listed, totalled: string): string {
  const costs =
    sessions.length > 0
      ? [costLine(`Cost of ${totalled}`, totals), ...planLines(latestLimits(sessions))]
      : [];
  const more = next_cursor ? [`These are the first ${sessions.length}; --all shows the rest.`] : [];
  return [
    ...(sessions.length > 0 ? [sessionTable(sessions), ""] : []),
    ...[...reply_lines, ...costs].map(printable),
    ...more,
  ].join("\n");
}

export async function show(settings: Settings, session: string, options: JsonOption): Promise<void> {
  const client = await ToolClient.open(settings);
  const input = { claude_code_session_id: await fullId(client, session) };
  const first = await client.ask<Returned<typeof detailed>>(getClaudeCodeSession, {
    ...input,
    page_size: LARGEST_PAGE,
  });
  const story = first.next_cursor
    ? {
        ...first,
        prompts: await client.allPages<(typeof first.prompts)[number]>(
          getClaudeCodeSession,
          input,
          "prompts",
        ),
        next_cursor: null,
      }
    : first;
  console.log(options.json ? JSON.stringify(story) : sessionStory(story));
}

export async function update(
  settings: Settings,
  session: string,
  watch_state: string,
  options: JsonOption & { title?: string },
): Promise<void> {
  const client = await ToolClient.open(settings);
  say(
    await client.ask(updateClaudeCodeSession, {
      claude_code_session_id: await fullId(client, session),
      watch_state,
      title: options.title,
    }),
    options,
  );
}

export async function remove(settings: Settings, session: string, options: JsonOption): Promise<void> {
  const client = await ToolClient.open(settings);
  const input = { claude_code_session_id: await fullId(client, session) };
  await client.ask(updateClaudeCodeSession, { ...input, watch_state: "stopped" });
  say(await client.ask(deleteClaudeCodeSession, input), options);
  // The table shows only the start of an id, and no longer lists this session at all.
  if (!options.json)
    console.log(printable(`To put it back: sessionwell watch add ${input.claude_code_session_id}`));
}

export async function prune(
  settings: Settings,
  options: JsonOption & { olderThan: string; yes?: boolean; dryRun?: boolean },
): Promise<void> {
  const before = cutOffOf(options.olderThan, settings);
  const client = await ToolClient.open(settings);
  const sessions = (await allRows(client, {})).filter((row) => isPrunable(row, before));
  const ids = sessions.map((row) => row.claude_code_session_id);
  if (!options.json)
    console.log(
      sessions.length > 0 ? `${sessionTable(sessions)}\n` : `No session is older than ${options.olderThan}.`,
    );
  const isWanted = ids.length > 0 && !options.dryRun;
  if (
    isWanted &&
    (options.yes ||
      (await confirm(`Remove ${counted(ids.length, "session")} from the list and erase the indexed text?`)))
  ) {
    return say(await client.ask(pruneClaudeCodeSessions, { ids, before }), options);
  }
  if (options.json) console.log(JSON.stringify({ ok: !isWanted, removed: [], would_remove: ids }));
  else if (ids.length > 0)
    console.log(`Nothing was removed. With --yes, ${counted(ids.length, "session")} would be.`);
  if (isWanted) process.exitCode = EXIT.failure;
}

function say(result: Result, options: JsonOption): void {
  console.log(options.json ? JSON.stringify(result) : printable((result.reply_lines as string[]).join("\n")));
}

function allRows(client: ToolClient, input: Result): Promise<Row[]> {
  return client.allPages<Row>(listClaudeCodeSessions, { agent: "all", ...input }, "sessions");
}

/** Completes an id, since the table shows only its start. */
export async function fullId(client: ToolClient, start: string): Promise<string> {
  const ids = (await allRows(client, {})).map((row) => row.claude_code_session_id);
  const matches = ids.includes(start) || start === "" ? [] : ids.filter((id) => id.startsWith(start));
  if (matches.length <= 1) return matches[0] ?? start;
  throw new Refusal(
    "conflict",
    `${matches.length} sessions start with ${quote(start)}.`,
    "Give more of the id.",
  );
}
