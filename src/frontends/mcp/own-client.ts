/** What a server does only for a client on the person's own machine: it follows the roots, and asks the person. */
import type { Proposal } from "../../core/question.ts";
import { sentences } from "../../core/text.ts";
import type { Result } from "../../core/tool.ts";
import type { Request } from "../../dispatch/dispatcher.ts";
import { type Reply, refusalReply } from "../../dispatch/reply.ts";
import type { Exchange } from "./exchanges.ts";
import type { Roots } from "./roots.ts";

const READS_PROJECT = ["session_handoff", "session_resume", "get_ai_session_status"];
const ALLOW_COMMAND = /sessionwell allow (gpu|(?:read|write|net|env) (?:'(?:[^']|'\\'')*'(?!\\)|[\w./:-]+))/;

export interface OwnCall {
  name: string;
  input: Result;
  client: string | undefined;
  dispatch(asking: Pick<Request, "canAsk" | "approved">): Promise<Reply>;
}

export async function callForOwnClient(
  call: OwnCall,
  exchange: Exchange,
  roots: Roots | undefined,
): Promise<Reply> {
  const { name, input } = call;
  const makesSession = name === "session_start" || (name === "execute_code" && !input.session_id);
  if (roots) await roots.follow(exchange, makesSession || READS_PROJECT.includes(name));
  const { elicitation } = exchange.capabilities;
  // Before 2025-11-25 the capability named no mode, and meant forms.
  const canAsk = Boolean(elicitation && (elicitation.form || !elicitation.url));
  let reply = await call.dispatch({ canAsk });
  if (reply.proposal) reply = await decide(call, exchange, reply.proposal, reply);
  if (canAsk) offerAsking(name, reply.result);
  if (name === "session_start" && !reply.refused && roots?.note)
    reply.result.note = sentences(reply.result.note as string | undefined, roots.note);
  return reply;
}

async function decide(call: OwnCall, exchange: Exchange, proposal: Proposal, asked: Reply): Promise<Reply> {
  const { requireYes } = await import("./asking.ts");
  try {
    await requireYes(exchange, proposal, call.client);
  } catch (error) {
    await proposal.drop?.().catch(() => {});
    return { ...asked, result: { ...asked.result, ...refusalReply(call, error).result } };
  }
  return call.dispatch({ approved: proposal });
}

/** Results give the line to type. Only here is it known that the person can be asked instead. */
function offerAsking(tool: string, result: Result): void {
  const blocked = result.blocked as { remedy: string } | undefined;
  // A variable's value must never pass through the chat.
  const [, wanted] =
    (blocked && !blocked.remedy.includes(" --save") && ALLOW_COMMAND.exec(blocked.remedy)) || [];
  if (blocked && wanted) {
    const access = wanted.replace(/ '(.*)'$/s, (_, word: string) => ` ${word.replaceAll("'\\''", "'")}`);
    const remedy = `${blocked.remedy}\nOr ask them here: run the code again with ask_access ${JSON.stringify(access)}.`;
    result.blocked = { ...blocked, remedy };
  }
  if (tool === "session_stop") return;
  for (const field of ["private", "note"]) {
    const text = result[field];
    if (typeof text === "string" && /sessionwell apply ses/.test(text))
      result[field] = `${text} (To ask them here: session_changes with apply.)`;
  }
}
