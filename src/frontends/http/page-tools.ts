import type { Caller } from "../../core/call.ts";
import { KB } from "../../core/text.ts";
import type { Result, Tool } from "../../core/tool.ts";
import type { Dispatcher } from "../../dispatch/dispatcher.ts";
import { applyPlan, discardPlan, planApply, takeBackApply } from "../../features/changes/command-tools.ts";
import { reviewChanges } from "../../features/changes/page-tools.ts";
import { listChains, reviewHandoff } from "../../features/handoffs/tools.ts";
import { notebookPageTools } from "../../features/notebooks/page/tools.ts";
import { filePart } from "../../features/sessions/downloads.ts";
import { sessionFiles, sessionReadFile } from "../../features/sessions/file-tools.ts";
import { executeCode, runCancel, runInspect } from "../../features/sessions/run-tools.ts";
import {
  sessionInspect,
  sessionList,
  sessionSearch,
  sessionStakes,
  sessionStop,
} from "../../features/sessions/tools.ts";
import { sessionSnapshot, snapshotTree } from "../../features/snapshots/tools.ts";
import { chatPageTools } from "../../features/watch/page-tools.ts";
import { deleteClaudeCodeSession, tokenUse, updateClaudeCodeSession } from "../../features/watch/tools.ts";
import { listDevices } from "../../team/devices/fleet.ts";
import { HttpRefusal } from "./refusals.ts";

export const LARGEST_PAGE_REQUEST = 64 * KB; // @limit pageRequestBytes

/** What the page may call, with the arguments that it cannot choose. It asks for no grant and claims no handoff. */
export const PAGE_TOOLS = new Map<string, { tool: Tool; fixed?: Result }>([
  ...[
    ...[updateClaudeCodeSession, deleteClaudeCodeSession, tokenUse, ...chatPageTools],
    ...[sessionList, sessionInspect, sessionStop, sessionSnapshot, sessionFiles, sessionReadFile],
    ...[runInspect, runCancel, listDevices],
    ...[filePart, reviewChanges, planApply, applyPlan, discardPlan, takeBackApply],
    ...[sessionSearch, sessionStakes, snapshotTree, listChains, reviewHandoff],
    ...notebookPageTools,
  ].map((tool): [string, { tool: Tool }] => [tool.name, { tool }]),
  ["run_cell", { tool: executeCode, fixed: { background: true, ask_access: undefined } }],
]);

export async function answerPageCall(
  name: string,
  given: unknown,
  caller: Caller,
  dispatch: Dispatcher["dispatch"],
): Promise<Response> {
  const offered = PAGE_TOOLS.get(name);
  if (!offered) throw new HttpRefusal("no_route", "The page has no such tool.", "Call it over MCP.");
  if (typeof given !== "object" || given === null || Array.isArray(given))
    throw new HttpRefusal("bad_body", "The body is not a JSON object.", "Send the arguments as one.");
  const { result, pictures, refused } = await dispatch({
    tool: offered.tool,
    arguments: { ...given, ...offered.fixed },
    caller,
    via: "page",
    opensConversation: false,
  });
  return Response.json(pictures.length > 0 ? { ...result, pictures } : result, {
    status: refused ? 422 : 200,
    headers: { "Cache-Control": "no-store" },
  });
}
