import type { Schema } from "../schema.ts";

/** A table whose rows cannot be rebuilt from anything else, and so are kept in files. */
export interface Kind {
  table: keyof Schema;
  key: string[];
  /** The other columns that a file holds. */
  columns: string[];
  /** SQL: which rows get a file. Without it, all do. */
  when?: string;
  /** True when rows are never updated, so that an old copy of one is as good as the latest. */
  isFixed?: true;
  /** True when rows let someone in, so that where the files and a later database disagree, the row is dropped. */
  grants?: true;
  /** A column for the time of last use. A restored row counts as just used, so that `gc` takes none early. */
  usedAt?: string;
  /** SQL that takes back what a file said, where the row itself outlives the file. */
  reset?: string;
}

const OWNER = ["workspace_id", "person_id"];

/** A kind comes after those that its rows refer to. */
export const KINDS = [
  { table: "workspaces", key: ["workspace_id"], columns: ["name", "parent_id", "created_at"], isFixed: true },
  { table: "people", key: ["person_id"], columns: ["workspace_id", "name", "created_at"], isFixed: true },
  {
    table: "members",
    key: ["person_id", "workspace_id"],
    columns: ["added_at"],
    isFixed: true,
    grants: true,
  },
  {
    table: "tokens",
    key: ["token_id"],
    columns: [...OWNER, "hash", "label", "read_only", "created_at", "expires_at", "revoked_at"],
  },
  {
    table: "token_workspaces",
    key: ["token_id", "workspace_id"],
    columns: ["place"],
    isFixed: true,
    grants: true,
  },
  {
    table: "conversations",
    key: ["conversation_id"],
    columns: [...OWNER, "host_chat", "created_at"],
    // A client that names no chat can open a conversation with every call. Those are kept only in the files that
    // refer to them.
    when: "host_chat is not null",
    isFixed: true,
    usedAt: "last_used_at",
  },
  {
    table: "handoffs",
    key: ["handoff_id"],
    columns: [
      ...OWNER,
      ...["conversation_id", "action_id", "revises", "worktree", "created_at", "imported_at", "record"],
    ],
    isFixed: true,
  },
  {
    table: "handoff_claims",
    key: ["handoff_id", "conversation_id"],
    columns: [...OWNER, "is_fork", "copies", "claimed_at"],
    isFixed: true,
  },
  {
    table: "conversation_progress",
    key: ["conversation_id"],
    columns: [...OWNER, "workflow_id", "action_id", "handed_off", "rules"],
    when: `rules <> '[]' or handed_off = 1 or conversation_id in (select conversation_id from handoff_claims)`,
  },
  {
    table: "sessions",
    key: ["session_id"],
    columns: [
      ...OWNER,
      ...["conversation_id", "name", "language", "project", "forked_from", "privileges", "throw_away"],
      "created_at",
    ],
    // A session's folder names only its first holder.
    when: "throw_away = 0 and conversation_id in (select conversation_id from handoff_claims where is_fork = 0)",
    usedAt: "last_used_at",
  },
  {
    table: "watched_sessions",
    key: ["person_id", "session_id"],
    columns: ["workspace_id", "watch_state", "title", "added_at", "laptop_id"],
    // This machine's own removals are in `removed-v1`, where the hook reads them.
    when: `case watch_state when 'removed' then laptop_id <> '' when 'stopped' then true
      else title is not null or session_id glob 'session_*' end`,
    reset: "title = null, watch_state = iif(session_id glob 'session_*', 'removed', 'watching')",
  },
] as const satisfies Kind[];

export type KeptTable = (typeof KINDS)[number]["table"];

/**
 * The column by which a row refers to each parent table. A row's file holds copies of its parents, and so needs
 * no other file.
 */
export const PARENTS = {
  conversation_id: "conversations",
  person_id: "people",
  workspace_id: "workspaces",
} as const;
