import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import type { AgentName } from "../../core/agents.ts";
import { parseChecked, withChecksum } from "../../core/damage.ts";
import { attempt } from "../../core/errors.ts";
import { processTable } from "../../infra/processes/processes.ts";

const DAY_MS = 24 * 3600 * 1000;
const HOOKED = "hooked";
const LARGEST_FILE = 4 * 1024 * 1024;
/** How long `gc` leaves a file alone. Briefs go when their conversations do. */
const KEPT_MS = {
  windows: 30 * DAY_MS,
  said: 30 * DAY_MS,
  waits: DAY_MS,
  ends: DAY_MS,
  calls: DAY_MS,
  processes: 30 * DAY_MS,
};
export const KINDS = ["windows", "said", "waits", "ends", "calls", "briefs", "processes"] as const;

export interface ContextWindow {
  tokens: number;
  /** This setting comes from Claude Code's own environment, which other clients' servers cannot see. */
  autoCompactWindow?: number | undefined;
}

/** What a chat is waiting for. Its text is masked before it is written. */
export interface Wait {
  at: string;
  kind: string;
  tool?: string | undefined;
  detail: string;
  /** The subagent that asks. */
  agent?: string | undefined;
  /** The coding agent whose chat it is, for a chat that has no transcript yet. Absent: Claude Code. */
  client?: AgentName | undefined;
}

/** What a chat must not forget. */
export interface Brief {
  conversationId: string;
  handedOff: boolean;
  rules: string[];
  sessions: { id: string; name: string | null; language: string }[];
}

/** What a session holds at the moment of a compaction. A later note's fields replace an earlier one's. */
export interface SessionNote {
  id: string;
  variables?: string[];
  changes?: number;
}

export interface OpenHandoff {
  id: string;
  title: string | null;
  worktree: string | null;
  createdAt: string;
  openUntil: string;
  hostChat?: string | null;
  /** A claimed handoff stays listed, so that the hook knows that its chat was carried on. */
  claimedAt?: string | null;
}

/** The chat that one of Gemini CLI's processes runs. The file's name is the pid. */
export interface ProcessNote {
  chat: string;
  startTime?: string | undefined;
  since: string;
  /** When the hook last ran, on the clock of `startTime`. */
  heardAtTick?: string | undefined;
}

interface Contents {
  windows: ContextWindow;
  waits: Wait;
  ends: { at: string };
  briefs: Brief;
  processes: ProcessNote;
}

/** A file of release 0.1.0 has no checksum, so it must at least have these fields. */
const FIELDS: Record<keyof Contents, string[]> = {
  windows: ["tokens"],
  waits: ["at", "kind", "detail"],
  ends: ["at"],
  briefs: ["conversationId", "rules", "sessions"],
  processes: ["chat", "since"],
};

/** Claude Code's ids become file names. */
export function isPlainId(value: unknown): value is string {
  return typeof value === "string" && /^[\w-]{1,100}$/.test(value);
}

/**
 * The files through which the hook and the servers talk, since a hook has no time to open the database. None is
 * essential, so a file that is damaged, or cannot be read or written, counts as absent.
 */
export class HookFiles {
  private readonly folder: string;

  constructor(home: string) {
    this.folder = join(home, "hooks-v1");
  }

  chatsWith(kind: keyof Contents): string[] {
    return this.names(kind).filter(isPlainId);
  }

  hasEver(kind: keyof Contents): boolean {
    return existsSync(join(this.folder, kind));
  }

  read<Kind extends keyof Contents>(kind: Kind, chat: string): Contents[Kind] | undefined {
    const content = isPlainId(chat) ? readJson(join(this.folder, kind, chat)) : undefined;
    return content && FIELDS[kind].every((field) => field in content)
      ? (content as Contents[Kind])
      : undefined;
  }

  isDamaged(kind: keyof Contents, chat: string): boolean {
    return isPlainId(chat) && readText(join(this.folder, kind, chat)) !== undefined && !this.read(kind, chat);
  }

  write<Kind extends keyof Contents>(kind: Kind, chat: string, content: Contents[Kind]): void {
    if (isPlainId(chat)) writeJson(join(this.folder, kind, chat), content);
  }

  remove(kind: keyof Contents, chat: string): void {
    if (isPlainId(chat)) remove(join(this.folder, kind, chat));
  }

  openHandoffs(): OpenHandoff[] | undefined {
    const handoffs = readJson(join(this.folder, "open-handoffs"));
    return handoffs && Object.values(handoffs);
  }

  writeOpenHandoffs(handoffs: OpenHandoff[]): void {
    writeJson(join(this.folder, "open-handoffs"), { ...handoffs });
  }

  noteCall(chat: string, toolUseId: string): void {
    append(join(this.folder, "calls", `${chat}.${toolUseId}`), "");
  }

  /** The chat that made a tool call. Asking deletes the note, so it answers once. */
  takeCall(toolUseId: string): string | undefined {
    const name = this.names("calls").find((one) => one.endsWith(`.${toolUseId}`));
    if (name) remove(join(this.folder, "calls", name));
    return name?.split(".")[0];
  }

  /** What a chat has been told, oldest first. The order decides between two processes that append together. */
  said(chat: string): string[] {
    return readText(join(this.folder, "said", chat))?.split("\n") ?? [];
  }

  addSaid(chat: string, line: string): void {
    if (isPlainId(chat)) append(join(this.folder, "said", chat), `${line}\n`);
  }

  /** Notes that a chat's hook runs, so that the lack of a wait means something. */
  noteHooked(chat: string): void {
    if (!this.isHooked(chat)) this.addSaid(chat, HOOKED);
  }

  isHooked(chat: string): boolean {
    return this.said(chat).includes(HOOKED);
  }

  erase(chats: string[]): void {
    const doomed = new Set(chats);
    for (const kind of KINDS)
      for (const name of this.names(kind))
        if (doomed.has(name.split(".")[0] ?? "")) remove(join(this.folder, kind, name));
    // A live process keeps its note, which tells its server whose calls it gets.
    for (const pid of this.chatsWith("processes")) {
      const note = this.read("processes", pid);
      if (note && doomed.has(note.chat) && !processTable.isRunning(Number(pid), note.startTime))
        this.remove("processes", pid);
    }
  }

  prune(now: number): void {
    for (const [kind, keptMs] of Object.entries(KEPT_MS)) {
      for (const path of this.names(kind).map((name) => join(this.folder, kind, name)))
        if (now - (attempt(() => statSync(path).mtimeMs) ?? 0) > keptMs) remove(path);
    }
  }

  private names(kind: string): string[] {
    const folder = join(this.folder, kind);
    return attempt(() => statSync(folder, { throwIfNoEntry: false }) && readdirSync(folder)) ?? [];
  }
}

function readText(path: string): string | undefined {
  const stats = attempt(() => statSync(path, { throwIfNoEntry: false }));
  return stats?.isFile() && stats.size < LARGEST_FILE ? attempt(() => readFileSync(path, "utf8")) : undefined;
}

function readJson(path: string): object | undefined {
  const text = readText(path);
  return text ? parseChecked(text) : undefined;
}

function writeJson(path: string, content: object): void {
  const [text, draft] = [withChecksum(content), `${path}.${process.pid}`];
  if (readText(path) === text) return;
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(draft, text, { mode: 0o600 });
    renameSync(draft, path);
  } catch {
    // The old file is out of date, and having none is better.
    for (const left of [draft, path]) remove(left);
  }
}

function append(path: string, text: string): void {
  attempt(() => {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    appendFileSync(path, text, { mode: 0o600 });
  });
}

function remove(path: string): void {
  attempt(() => statSync(path, { throwIfNoEntry: false }) && unlinkSync(path));
}

export const ADVISORY_TYPE = "SESSION_HANDOFF_RECOMMENDED";

export const ADVISORY_TOPIC = "advisory-";

const FULL_PERCENTS = [75, 85, 95];

/** Names the advisory that is due at this fullness of the context, if any. The hook gives each advisory once. */
export function advisoryAt(percent: number | null): string | undefined {
  const step = FULL_PERCENTS.findLast((full) => (percent ?? 0) >= full);
  return step === undefined ? undefined : `${ADVISORY_TOPIC}${step}`;
}
