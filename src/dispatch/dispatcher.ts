import { resolveWorkspaces } from "../access/workspaces.ts";
import { type Conversation, type Conversations, conversationFields } from "../conversations/conversations.ts";
import type { HostChats } from "../conversations/host-chat.ts";
import type { IdempotencyKeys } from "../conversations/idempotency.ts";
import type { Newcomers } from "../conversations/newcomers.ts";
import { CALL_WAIT_MS, type Call, type Caller, type Picture } from "../core/call.ts";
import { Refusal } from "../core/errors.ts";
import { newToken } from "../core/ids.ts";
import { within } from "../core/timing.ts";
import { isWellTool, outcomeFlagOf, type Result, type Services, type Tool } from "../core/tool.ts";
import { executeCode } from "../sessions/run-tools.ts";
import { parseArguments } from "./arguments.ts";
import { type Reply, refusalReply } from "./reply.ts";

// Past the time that handlers wait, and before the 45 s that the contract promises.
const ANSWER_BY_MS = CALL_WAIT_MS + 4000;

export interface Request {
  tool: Tool;
  arguments: Record<string, unknown>;
  caller: Caller;
  via: Call["via"];
  opensConversation: boolean;
  /** What the MCP client calls itself. */
  clientName?: string | undefined;
  meta?: Record<string, unknown> | undefined;
  cancelled?: AbortSignal | undefined;
  progress?: Call["progress"];
}

/** The one path from any front end to a tool's handler. */
export class Dispatcher {
  private readonly neverCancelled = new AbortController().signal;

  constructor(
    private readonly services: Services,
    private readonly conversations: Conversations,
    private readonly hostChats: HostChats,
    private readonly keys: IdempotencyKeys,
    private readonly newcomers: Newcomers,
  ) {}

  /** A notice that cannot be recorded is no reason to fail anything. */
  noteClient(caller: Caller, clientName: string | undefined): Promise<void> {
    return this.newcomers.note(caller, clientName).catch(() => {});
  }

  async dispatch(request: Request): Promise<Reply> {
    const began = performance.now();
    let conversation: Conversation | undefined;
    let reply: Reply;
    try {
      await this.noteClient(request.caller, request.clientName);
      if (request.opensConversation) conversation = await this.conversationOf(request);
      const answer = this.answer(request, conversation, began);
      // A person at a terminal would rather wait than ask again.
      reply =
        (await (request.via === "mcp" ? within(ANSWER_BY_MS, answer) : answer)) ?? tooSlow(request.tool);
      await this.addNotices(request, reply);
    } catch (error) {
      reply = refusalReply(request.tool, error);
    }
    if (conversation) Object.assign(reply.result, conversationFields(conversation));
    return reply;
  }

  /** Last of all, and only to an answer that someone will read, since each notice is given once. */
  private async addNotices(request: Request, { result }: Reply): Promise<void> {
    if (!isWellTool(request.tool) || !request.opensConversation || request.cancelled?.aborted) return;
    const workspaceIds = request.caller.workspaces.map(({ id }) => id);
    const newcomers = await this.newcomers.take(workspaceIds, request.clientName).catch(() => []);
    if (newcomers.length > 0) result.newly_connected = newcomers;
  }

  /** Comes before validation, since a refusal names its conversation too. */
  private conversationOf({ caller, arguments: given, meta }: Request): Promise<Conversation> {
    return this.conversations.resolve(caller, {
      argument: idIn(given.ai_session_id) ?? idIn(given.conversation_id),
      hostChat: () => this.hostChats.of(meta),
      sessionHolder: () =>
        this.services.sessions.holderOf(caller, idIn(given.session_id), idIn(given.run_id)),
    });
  }

  private async answer(
    request: Request,
    conversation: Conversation | undefined,
    began: number,
  ): Promise<Reply> {
    const { idempotency_key, conversation_id: _, ...input } = parseArguments(request.tool, request.arguments);
    requireOwnConversation(request.arguments, conversation);
    const pictures: Picture[] = [];
    const call: Call = {
      caller: request.caller,
      via: request.via,
      conversationId: conversation?.id ?? null,
      hostChat: () => this.hostChats.of(request.meta),
      ...resolveWorkspaces(request.caller, idIn(input.workspace_id)),
      token: newToken(),
      msLeft: () => Math.max(0, began + CALL_WAIT_MS - performance.now()),
      cancelled: request.cancelled ?? this.neverCancelled,
      progress: request.progress,
      attach: (picture) => pictures.push(picture),
    };
    const result = await this.perform(request.tool, call, input, idIn(idempotency_key));
    await this.services.briefs.after(request.tool.name, call).catch(() => {});
    return { result: { [outcomeFlagOf(request.tool)]: true, ...result }, pictures, refused: false };
  }

  private async perform(tool: Tool, call: Call, input: Result, key: string | undefined): Promise<Result> {
    const at = new Date().toISOString();
    const run = (token: string) => tool.run(this.services, { ...call, token }, input);
    const { result, replayed } =
      key === undefined
        ? { result: await run(call.token), replayed: false }
        : await this.keys.once(
            call,
            { tool: tool.name, key, input, mayJoin: tool.replay !== undefined },
            run,
          );
    if (replayed) return tool.replay ? tool.replay(this.services, call, input, result) : result;
    if (tool !== executeCode || !call.conversationId) return result;
    const task = {
      runId: String(result.run_id),
      code: String(input.code),
      at,
      verdict: (result.verdict as string | undefined) ?? null,
    };
    // An advisory never blocks work, and neither does a failure to count.
    return {
      ...result,
      ...(await this.services.advisor?.afterRun(call, call.conversationId, task).catch(() => ({}))),
    };
  }
}

/** A lost `conversation_id` only starts a new conversation, but a handoff from the wrong one would mislead. */
function requireOwnConversation(given: Result, conversation: Conversation | undefined): void {
  const [named, alsoNamed] = [idIn(given.ai_session_id), idIn(given.conversation_id)];
  if (named && alsoNamed && named !== alsoNamed) {
    throw new Refusal(
      "validation",
      "ai_session_id and conversation_id differ, but they are the same id.",
      "Pass only one of them.",
    );
  }
  if (named && conversation?.source !== "argument") {
    throw new Refusal(
      "not_found",
      "There is no conversation with that ai_session_id.",
      "Use the conversation_id of an earlier result, or call get_ai_session_status without one.",
    );
  }
}

function idIn(value: unknown): string | undefined {
  const id = typeof value === "string" ? value.trim() : "";
  return id === "" || id === "null" ? undefined : id;
}

function tooSlow(tool: Tool): never {
  throw new Refusal(
    "timeout",
    `${tool.name} did not finish in time, and carries on.`,
    "Wait a little, then look at the outcome before repeating it. A call with an idempotency_key is safe to repeat.",
  );
}
