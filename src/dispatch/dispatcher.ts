import { AFTER_FAILURE_MS, CALL_WAIT_MS, type Call, type Caller, type Picture } from "../core/call.ts";
import { asRefusal, Refusal } from "../core/errors.ts";
import { newToken } from "../core/ids.ts";
import { type Proposal, Question } from "../core/question.ts";
import { within } from "../core/timing.ts";
import {
  actionOf,
  clearsUp,
  isWellTool,
  outcomeFlagOf,
  type Result,
  type Services,
  type Tool,
} from "../core/tool.ts";
import {
  type Conversation,
  type Conversations,
  conversationFields,
} from "../features/conversations/conversations.ts";
import { type HostChats, toolUseIdIn } from "../features/conversations/host-chat.ts";
import type { IdempotencyKeys } from "../features/conversations/idempotency.ts";
import type { NewConnections } from "../features/conversations/new-connections.ts";
import type { Audit, AuditEvent } from "../team/access/audit.ts";
import type { Workspaces } from "../team/access/workspaces.ts";
import type { TeamLimits } from "../team/limits/team-limits.ts";
import { parseArguments } from "./arguments.ts";
import { resultForAPerson } from "./for-a-person.ts";
import { type Reply, refusalReply } from "./reply.ts";

// Past the time that handlers wait, and before the 45 s that the contract promises.
const ANSWER_BY_MS = CALL_WAIT_MS + 4000; // @limit answerMs
const MISSING_FROM_HOME = /^(There is no (session|run|snapshot|such handoff)|No handoff)\b/;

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
  /** Whether the connection has dropped, so that nobody will read the answer. */
  isAbandoned?: () => Promise<boolean>;
  progress?: Call["progress"];
  /** Whether the front end will put a proposal to the person. */
  canAsk?: boolean;
  /** What this same call proposed, once the person has said yes. No argument leads here. */
  approved?: Proposal;
}

/** A request that has passed every check. */
interface Admitted {
  call: Call;
  input: Result;
  key: string | undefined;
  changes: Changes;
  pictures: Picture[];
  approved: Proposal | undefined;
}

/** The one path from any front end to a tool's handler. */
export class Dispatcher {
  private readonly neverCancelled = new AbortController().signal;

  constructor(
    private readonly services: Services,
    private readonly conversations: Conversations,
    private readonly hostChats: HostChats,
    private readonly keys: IdempotencyKeys,
    private readonly newConnections: NewConnections,
    private readonly workspaces: Workspaces,
    private readonly audit: Audit,
    private readonly limits: TeamLimits | undefined,
    /** Finds the sessions and snapshots again, if the database has been lost since the last call. */
    private readonly refreshIndex: () => Promise<void>,
    /** Names the other machines on which a missing session may be. */
    private readonly elsewhere: () => string | undefined,
  ) {}

  /** A notice that cannot be recorded is no reason to fail anything. */
  noteClient(caller: Caller, clientName: string | undefined): Promise<void> {
    return this.newConnections
      .note(
        caller.workspaces.map(({ id }) => id),
        clientName,
      )
      .catch(() => {});
  }

  async dispatch(request: Request): Promise<Reply> {
    const began = performance.now();
    let conversation: Conversation | undefined;
    let reply: Reply;
    try {
      const { parsed, fault } = readArguments(request);
      const tooFast = this.limits?.countCall(request.caller, request.tool, parsed);
      await this.refreshIndex();
      if (!tooFast) await this.noteClient(request.caller, request.clientName);
      if (request.opensConversation) conversation = await this.conversationOf(request, parsed, !tooFast);
      if (tooFast || !parsed) throw tooFast ?? fault;
      const admitted = await this.admit(request, parsed, conversation, began);
      const answer = this.answer(request.tool, admitted);
      // A person at a terminal would rather wait than ask again.
      reply =
        (await (request.via === "mcp" ? within(ANSWER_BY_MS, answer) : answer)) ?? tooSlow(request.tool);
      await this.addNotices(request, admitted.call, reply);
    } catch (error) {
      reply = refusalReply(request.tool, this.withOtherMachines(error));
      if (error instanceof Question && request.canAsk) reply.proposal = error.proposal;
      else if (error instanceof Question) await error.proposal.drop?.().catch(() => {});
    }
    if (conversation) Object.assign(reply.result, conversationFields(conversation));
    if (request.via === "page") reply.result = resultForAPerson(reply.result, this.limits !== undefined);
    return reply;
  }

  private withOtherMachines(error: unknown): unknown {
    if (!(error instanceof Refusal) || !MISSING_FROM_HOME.test(error.message)) return error;
    const note = this.elsewhere();
    return note ? new Refusal(error.code, `${error.message} ${note}`, error.remedy, error.details) : error;
  }

  /** Notices are added last, and only to an answer that someone will read, since each is given once. */
  private async addNotices(request: Request, call: Call, { result }: Reply): Promise<void> {
    if (!isWellTool(request.tool) || !request.opensConversation) return;
    if (request.cancelled?.aborted || (await request.isAbandoned?.())) return;
    const newConnections = await this.newConnections
      .take(call.readableWorkspaceIds, request.clientName)
      .catch(() => []);
    if (newConnections.length > 0) result.newly_connected = newConnections;
  }

  /** The conversation is resolved before validation, since a refusal names its conversation too. */
  private conversationOf(
    { tool, caller, arguments: given, meta }: Request,
    parsed: Result | undefined,
    mayOpen: boolean,
  ): Promise<Conversation> {
    return this.conversations.resolve(caller, {
      argument: idIn(given.ai_session_id) ?? idIn(given.conversation_id),
      hostChat: () => this.hostChats.of(meta),
      sessionHolder: () =>
        this.services.sessions.holderOf(caller, idIn(given.session_id), idIn(given.run_id)),
      mayOpen,
      needsNoRoom: !parsed || actionOf(tool, parsed) === null || clearsUp(tool, parsed),
    });
  }

  private async admit(
    request: Request,
    parsed: Result,
    conversation: Conversation | undefined,
    began: number,
  ): Promise<Admitted> {
    const { tool, caller, via } = request;
    const { idempotency_key, conversation_id: _, ...input } = parsed;
    const action = actionOf(tool, input);
    if (action !== null && caller.readOnly) throw onlyReads(tool);
    requireOwnConversation(request.arguments, conversation);
    const scope = await this.workspaces.resolve(caller, {
      argument: idIn(input.workspace_id),
      isFamily: input.workspace_scope === "family",
      remembered: async () => conversation && this.conversations.choiceOf(conversation),
    });
    const changes = new Changes(this.audit, caller, via, action ?? tool.name);
    const pictures: Picture[] = [];
    const call: Call = {
      caller,
      via,
      conversationId: conversation?.id ?? null,
      isConversationNamed: conversation?.source === "argument" || conversation?.source === "host",
      hostChat: () => this.hostChats.of(request.meta),
      toolUseId: toolUseIdIn(request.meta),
      ...scope,
      willChange: changes.announce,
      token: newToken(),
      beganAt: Date.now(),
      msLeft: () => Math.max(0, began + CALL_WAIT_MS - performance.now()),
      cancelled: request.cancelled ?? this.neverCancelled,
      progress: request.progress,
      attach: (picture) => pictures.push(picture),
    };
    return { call, input, key: idIn(idempotency_key), changes, pictures, approved: request.approved };
  }

  private async answer(tool: Tool, admitted: Admitted): Promise<Reply> {
    const { call, input, changes, pictures } = admitted;
    const perform = () => this.perform(tool, admitted).catch((error) => changes.fail(error));
    const done = await (this.limits?.admit(call.caller, tool, input, perform) ?? perform());
    const result = this.services.changes.withWayToApply(done);
    const choice = idIn(input.workspace_id);
    const note = choice && call.conversationId && (await this.remember(call.conversationId, choice));
    await this.services.briefs.after(tool, call).catch(() => {});
    return { result: { [outcomeFlagOf(tool)]: true, ...result, ...note }, pictures, refused: false };
  }

  private async perform(tool: Tool, { call, input, key, changes, approved }: Admitted): Promise<Result> {
    const run = (keyed: Call) => approved?.carryOut(keyed) ?? tool.run(this.services, keyed, input);
    const { result, replayed } =
      key === undefined
        ? { result: await run(call), replayed: false }
        : await this.keys.once(
            call,
            {
              tool: tool.name,
              key,
              input,
              mayJoin: tool.replay !== undefined,
              changed: () => changes.workspaceIds,
            },
            run,
          );
    if (replayed) return tool.replay ? tool.replay(this.services, call, input, result) : result;
    return { ...result, ...(await tool.notices?.(this.services, call, input, result).catch(() => ({}))) };
  }

  /** The call has taken effect, so a failure here is told and refuses nothing. */
  private remember(conversationId: string, workspaceId: string): Promise<Result> {
    return this.conversations.choose(conversationId, workspaceId).then(
      () => ({}),
      () => ({ workspace_note: "The choice of workspace could not be saved. Pass workspace_id again." }),
    );
  }
}

/** A fault in the arguments is held back, since such a call is counted and given a conversation like any other. */
function readArguments({ tool, arguments: given }: Request): { parsed?: Result; fault?: unknown } {
  try {
    return { parsed: parseArguments(tool, given) };
  } catch (fault) {
    return { fault };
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

function onlyReads(tool: Tool): Refusal {
  return new Refusal(
    "permission_denied",
    `This token is read-only, and this call of ${tool.name} would change something.`,
    "Use the tools that only read, or ask the server's operator for a token that may write.",
  );
}

function tooSlow(tool: Tool): never {
  throw new Refusal(
    "timeout",
    `${tool.name} did not finish in time, and carries on.`,
    "Wait a little, then look at the outcome before repeating it. A call with an idempotency_key is safe to repeat.",
  );
}

/** What one call has set about changing, as the audit trail records it. */
export class Changes {
  private readonly events: AuditEvent[] = [];

  constructor(
    private readonly audit: Audit,
    private readonly caller: Caller,
    private readonly via: Call["via"],
    private readonly action: string,
  ) {}

  readonly announce: Call["willChange"] = async (workspaceId, subject, detail, action = this.action) => {
    const { caller, via } = this;
    const event = { workspaceId, personId: caller.personId, via, action, subject, detail };
    await this.audit.record(event);
    this.events.push(event);
  };

  get workspaceIds(): string[] {
    return [...new Set(this.events.map(({ workspaceId }) => workspaceId))];
  }

  /** An entry cannot be taken back, so a second one says that the last change failed. */
  async fail(error: unknown): Promise<never> {
    const last = this.events.at(-1);
    if (last) {
      const detail = `${last.action}: ${asRefusal(error).code}`;
      await within(AFTER_FAILURE_MS, this.audit.record({ ...last, action: "failed", detail })).catch(
        () => {},
      );
    }
    throw error;
  }
}
