import type { Result, Tool } from "../core/tool.ts";
import { listHandoffs, sessionResume } from "../handoffs/tools.ts";
import { sessionFiles, sessionReadFile } from "../sessions/file-tools.ts";
import { runCancel, runInspect } from "../sessions/run-tools.ts";
import { sessionInspect, sessionList, sessionStop } from "../sessions/tools.ts";
import { sessionSnapshot } from "../snapshots/tools.ts";
import {
  deleteClaudeCodeSession,
  getClaudeCodeSession,
  listClaudeCodeSessions,
  tokenUse,
  updateClaudeCodeSession,
} from "../watch/tools.ts";

/** What the page may call, with the arguments that it cannot choose. It runs no code and claims no handoff. */
export const PAGE_TOOLS = new Map<string, { tool: Tool; fixed?: Result }>([
  ...[
    ...[
      listClaudeCodeSessions,
      getClaudeCodeSession,
      updateClaudeCodeSession,
      deleteClaudeCodeSession,
      tokenUse,
    ],
    ...[sessionList, sessionInspect, sessionStop, sessionSnapshot, sessionFiles, sessionReadFile],
    ...[runInspect, runCancel],
  ].map((tool): [string, { tool: Tool }] => [tool.name, { tool }]),
  ["handoff_list", { tool: listHandoffs }],
  ["handoff_preview", { tool: sessionResume, fixed: { preview: true } }],
]);
