import type { Picture } from "../core/call.ts";
import { asRefusal } from "../core/errors.ts";
import type { Proposal } from "../core/question.ts";
import { isWellTool, outcomeFlagOf, type Result, type Tool } from "../core/tool.ts";

export interface Reply {
  result: Result;
  pictures: Picture[];
  /** Code that ran and failed is not refused. */
  refused: boolean;
  /** What the call wants to do, for a front end that can ask the person. */
  proposal?: Proposal;
}

export function refusalReply(tool: Pick<Tool, "name">, error: unknown): Reply {
  const refusal = asRefusal(error);
  const { code, message, remedy, details } = refusal;
  if (code === "internal" && refusal !== error) console.error(error);
  const result = { [outcomeFlagOf(tool)]: false, code, error: message, remedy, ...details };
  return {
    result: isWellTool(tool) ? { ...result, reply_lines: [message] } : result,
    pictures: [],
    refused: true,
  };
}
