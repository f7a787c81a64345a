/** Every call answers within 45 s. Work stops waiting here, which leaves time to say so. */
export const CALL_WAIT_MS = 40_000; // @limit callWaitMs

/** A failed call waits this long for each record of its failure, which may be the database's own. */
export const AFTER_FAILURE_MS = 1000;

export interface Workspace {
  id: string;
  name: string;
  parentId: string | null;
}

export interface Caller {
  personId: string;
  name: string;
  readOnly: boolean;
  /** True at the server's own command line. The operator has every workspace, and writes in the primary by default. */
  isOperator?: boolean;
  /** The primary workspace comes first. */
  workspaces: [Workspace, ...Workspace[]];
}

export interface Picture {
  mimeType: string;
  /** The picture, in base 64. */
  data: string;
}

/** What the dispatcher has worked out about a request by the time that a handler runs. */
export interface Call {
  caller: Caller;
  /** A model speaks over MCP; a person types commands, or looks at the page. */
  via: "mcp" | "command" | "page";
  /** Null for the commands that open no conversation. */
  conversationId: string | null;
  /** False where the conversation is fresh, or only guessed from the session that the call names. */
  isConversationNamed: boolean;
  /** The host's own name for the chat that calls, where it has one. */
  hostChat(): string | undefined;
  /** Claude Code's own id for this call. */
  toolUseId: string | undefined;
  /** The workspace that a per-workspace figure reports: the argument, the conversation's choice, or the primary. */
  workspaceId: string;
  /** Where a write lands, unless an id names its workspace. Refuses where that would be a guess. */
  writeWorkspaceId(): string;
  /** The workspaces that a read covers. */
  readableWorkspaceIds: string[];
  /**
   * Await this just before an effect, and outside any transaction. It writes the audit trail, and its failure
   * stops the effect. `action` is for a side effect other than the one that the tool declares.
   */
  willChange(workspaceId: string, subject: string, detail?: string, action?: string): Promise<void>;
  beganAt: number;
  /** The source of the ids that this call creates. A retry with an idempotency key has the same one. */
  token: string;
  /** How much longer the call may wait for something. */
  msLeft(): number;
  /** Aborted when the caller explicitly cancels, and never because it went away. */
  cancelled: AbortSignal;
  progress: ((message: string) => void) | undefined;
  attach(picture: Picture): void;
}

/** The same call, which now reads and writes in one workspace only. */
export function confinedTo(call: Call, workspaceId: string): Call {
  return { ...call, workspaceId, writeWorkspaceId: () => workspaceId, readableWorkspaceIds: [workspaceId] };
}

/** The name of the one person who uses a home without a token. */
export const LOCAL_NAME = "local";
