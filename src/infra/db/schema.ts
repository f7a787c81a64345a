import type { Generated, Kysely } from "kysely";
import type { AgentName } from "../../core/agents.ts";
import type { ClusterSchema } from "./cluster-schema.ts";

// Times are ISO 8601 text and flags are 0 or 1, which read the same from SQLite and PostgreSQL.
export interface Schema extends ClusterSchema {
  schema_version: { version: number };
  workspaces: { workspace_id: string; name: string; parent_id: string | null; created_at: string };
  people: { person_id: string; workspace_id: string; name: string; created_at: string };
  members: { person_id: string; workspace_id: string; added_at: string };
  tokens: {
    token_id: string;
    /** The primary workspace when the token was made. `token_workspaces` says what it authorises now. */
    workspace_id: string;
    person_id: string;
    hash: string;
    label: string | null;
    read_only: 0 | 1;
    created_at: string;
    expires_at: string | null;
    revoked_at: string | null;
  };
  /** The lowest `place` is the primary. */
  token_workspaces: { token_id: string; workspace_id: string; place: number };
  audit: {
    entry_id: string;
    workspace_id: string;
    person_id: string;
    at: string;
    action: string;
    subject: string;
    via: string;
    detail: string | null;
  };
  conversations: {
    chosen_workspace_id: string | null;
    conversation_id: string;
    workspace_id: string;
    person_id: string;
    /** The host's own name for the chat, where it gave one. */
    host_chat: string | null;
    created_at: string;
    /** Accurate to a minute. Null until the conversation is used a second time. */
    last_used_at: string | null;
  };
  idempotency_keys: {
    person_id: string;
    tool: string;
    key: string;
    workspace_id: string;
    /** JSON: the workspaces that the result may tell of. Null means `workspace_id` alone. */
    workspace_ids: string | null;
    arguments_hash: string;
    token: string;
    state: "running" | "done" | "refused";
    /** Changes while a caller is at work on the key. When it stands still, that caller is dead. */
    heartbeat: string;
    result: string | null;
    updated_at: string;
  };
  sessions: {
    /** The snapshot that the session began as. */
    forked_from: string | null;
    session_id: string;
    workspace_id: string;
    person_id: string;
    /** The conversation that holds the session. */
    conversation_id: string | null;
    name: string | null;
    language: string;
    project: string | null;
    /** JSON: what the session's code may do, to compare with what a calling server allows. */
    privileges: string;
    throw_away: 0 | 1;
    created_at: string;
    last_used_at: string;
  };
  snapshot_steps: {
    /** A save's snapshot, a fork's session, or what undoes a roll-back. */
    step_id: string;
    workspace_id: string;
    session_id: string;
    /** The snapshot that the session's state came from, before and after the step. It may be deleted. */
    stood_on: string | null;
    stands_on: string | null;
    at: string;
  };
  snapshots: {
    /** The snapshot that the session began as. */
    forked_from: string | null;
    snapshot_id: string;
    workspace_id: string;
    person_id: string;
    /** The session may be gone. Null for an import. */
    session_id: string | null;
    session_name: string | null;
    label: string | null;
    files: number;
    bytes: number;
    variable_count: number;
    privileges: string;
    created_at: string;
  };
  connections: { workspace_id: string; name: string; arrival_id: string; connected_at: string; told: 0 | 1 };
  watched_sessions: {
    person_id: string;
    session_id: string;
    workspace_id: string;
    watch_state: "watching" | "stopped" | "removed";
    agent: Generated<AgentName>;
    /** A title that the person has given. */
    title: string | null;
    added_at: string;
    /** On a team server, the laptop that sent the session. */
    laptop_id: Generated<string>;
    /** 1 when the session has changed since it was filed, and 2 when it was never filed. */
    unfiled: Generated<0 | 1 | 2>;
  } & { [Column in keyof Filed]: Filed[Column] | null };
  /** The starts of the words in a session's title and branches. */
  watched_label_words: { person_id: string; session_id: string; word: string };
  watched_totals: {
    person_id: string;
    workspace_id: string;
    agent: AgentName;
    sessions: number;
    /** Counts the requests to scan again, made when the index may have fallen behind a file that did not change. */
    upsets: Generated<number>;
    cost: Generated<number>;
  } & Record<TokenKind, number>;
  laptops: {
    person_id: string;
    laptop_id: string;
    workspace_id: string;
    name: string;
    sends_text: 0 | 1;
    /** Changes whenever what the reporter believes of the server may have become false. */
    revision: string;
    /** JSON: what the laptop's agents and hooks last said. */
    live: string | null;
    /** When the laptop was last heard from. Empty once its reporter has left. */
    seen_at: string;
    /** Whether the laptop's reporter stays to answer questions. */
    listens: 0 | 1;
  };
  laptop_questions: {
    question_id: string;
    person_id: string;
    laptop_id: string;
    asked_at: string;
    taken: 0 | 1;
    /** The question and the answer are JSON. */
    question: string;
    answer: string | null;
  };
  transcripts: {
    transcript_id: Generated<number>;
    person_id: string;
    workspace_id: string;
    /** For a subagent's file, the parent session, which may have no row. */
    session_id: string;
    agent: Generated<AgentName>;
    path: string;
    inode: string;
    /** Counts the writes to this row, so that two servers never both add one segment. */
    revision: Generated<number>;
    present: Generated<0 | 1>;
    size: Generated<number>;
    mtime_ms: Generated<number>;
    read_bytes: Generated<number>;
    fingerprint: Generated<string>;
    is_main: Generated<0 | 1>;
    last_at: string | null;
    summary: string | null;
    /** Of several transcripts with one response, the one with the lowest precedence is the original. */
    precedence: Generated<number>;
    first_response: number | null;
    counts_stale: Generated<0 | 1>;
    /** In billionths of a dollar, of the tokens that have a price. */
    cost: Generated<number>;
    /** The models that have none, one on each line. */
    unpriced: string | null;
    prices_edition: number | null;
  } & Record<TokenKind, Generated<number>>;
  watched_responses: {
    transcript_id: number;
    workspace_id: string;
    message_key: number;
    at_seconds: number | null;
    model: string | null;
    hour_cache_write: number | null;
    prompt: number | null;
  } & Record<TokenKind, number>;
  watched_items: {
    item_id: Generated<number>;
    transcript_id: number;
    workspace_id: string;
    kind: string;
    key: string;
    at: string;
    text: string;
    detail: string | null;
    search_text: string | null;
  };
  conversation_progress: {
    conversation_id: string;
    workspace_id: string;
    person_id: string;
    workflow_id: string;
    action_id: string;
    task_count: Generated<number>;
    last_run_id: Generated<string>;
    /** The task count at the first advisory. */
    trigger_count: number | null;
    handed_off: Generated<0 | 1>;
    /** JSON: the rules that the conversation's next handoff inherits. */
    rules: Generated<string>;
  };
  conversation_checks: {
    conversation_id: string;
    workspace_id: string;
    command: string;
    run_id: string;
    verdict: string | null;
    at: string;
  };
  handoffs: {
    handoff_id: string;
    workspace_id: string;
    person_id: string;
    /** The conversation that wrote the handoff. Null for an import. */
    conversation_id: string | null;
    action_id: string;
    revises: string | null;
    /** The worktree in which the handoff is offered to a chat that names no id. */
    worktree: string | null;
    created_at: string;
    imported_at: string | null;
    /** JSON, with a format of its own. */
    record: string;
  };
  handoff_claims: {
    handoff_id: string;
    conversation_id: string;
    workspace_id: string;
    person_id: string;
    is_fork: 0 | 1;
    /** JSON: the sessions that were made for this conversation, each by its original's id. */
    copies: string;
    claimed_at: string;
  };
}

/** What is worked out from a watched session and its transcripts, for lists. */
export interface Filed {
  /** The session's place in a list, while it is settled. */
  list_key: string;
  active_ms: number | null;
  started_ms: number | null;
  /** After this time the session is settled, unless a process or a hook says otherwise. */
  lively_until_ms: number | null;
  /** The session's activity once it is settled, by its transcript alone. */
  resting: string;
  folder: string | null;
  lower_folder: string | null;
  /** The id of the session's claude.ai link. */
  bridged_to: string | null;
  /** JSON: the session's title, and then its branches. */
  labels: string;
  /** Whether the session has asked for the list, and has no answer yet. */
  is_listing: 0 | 1;
}

export type TokenKind = "input" | "output" | "cache_write" | "cache_read";

export type Database = Kysely<Schema>;
