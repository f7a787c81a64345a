import type { Picture } from "../core/call.ts";
import { asRefusal } from "../core/errors.ts";
import type { Result } from "../core/tool.ts";

export interface Reply {
  result: Result;
  pictures: Picture[];
  /** Code that ran and failed is not refused. */
  refused: boolean;
}

export function refusalReply(error: unknown): Reply {
  const refusal = asRefusal(error);
  const { code, message, remedy, details } = refusal;
  if (code === "internal" && refusal !== error) console.error(error);
  return { result: { ok: false, code, error: message, remedy, ...details }, pictures: [], refused: true };
}
