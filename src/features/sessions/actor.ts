import type { Call } from "../../core/call.ts";
import { newToken } from "../../core/ids.ts";
import type { Actor } from "../../device/device.ts";
import type { SessionRow } from "./store.ts";

let thisServer: string | undefined;

/** Who makes a call. A server on stdio has one client. A team server has many, and knows only whose they are. */
export function actorOf(call: Call, session: SessionRow, isTeam: boolean): Actor {
  const { via, conversationId, isConversationNamed: isNamed } = call;
  thisServer ??= newToken();
  const client = `${via} ${via === "mcp" && !isTeam ? thisServer : call.caller.personId}`;
  const holder = session.conversation_id;
  const isLasting = isNamed || (via === "mcp" && conversationId === holder);
  return { via, conversation: (isLasting && conversationId) || client, isNamed, client, holder };
}
