import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { MB } from "../../../core/text.ts";
import { processTable } from "../../../infra/processes/processes.ts";
import type { ContextWindow, HookFiles, Wait } from "../../conversations/hook-files.ts";
import { namesStillIn } from "../transcripts/files.ts";
import { countOf, type Loose, parseLoose, textOf, timeOf } from "../transcripts/loose.ts";
import { safe, safeLine } from "../transcripts/words.ts";

// With two terminals on one session, the session takes the status of the one that needs the person more.
const URGENCY = ["idle", "busy", "waiting"];

export interface LiveSession {
  pid: number;
  status?: string;
  waitingFor?: string;
  cwd?: string;
  updatedAt?: string;
}

/** What Claude Code's running processes say of themselves, in `sessions/PID.json`. */
export interface LiveState {
  running: Map<string, LiveSession>;
  /** Sessions whose process died and left its file. */
  dead: Set<string>;
  /** Older Claude Code releases write no such files, and then the lack of one means nothing. */
  hasLiveFiles: boolean;
  /** The context size at which the person has Claude Code compact. */
  autoCompactWindow: number | undefined;
  /** What hooks have reported, by session. */
  waits: Map<string, Wait>;
  withEnd: Set<string>;
  windowOf(sessionId: string): ContextWindow | undefined;
  endOf(sessionId: string): string | undefined;
}

export function readLiveState(claudeConfigDir: string, hookFiles: HookFiles): LiveState {
  const folder = join(claudeConfigDir, "sessions");
  const running = new Map<string, LiveSession>();
  const dead = new Set<string>();
  const urgency = (session: LiveSession) => URGENCY.indexOf(session.status ?? "");
  for (const name of namesStillIn(folder).filter((entry) => /^\d+\.json$/.test(entry))) {
    const file = readSmallJson(join(folder, name));
    const [sessionId, pid] = [textOf(file.sessionId), countOf(file.pid) || Number.parseInt(name, 10)];
    if (!sessionId) continue;
    if (!isSameProcess(pid, file.procStart)) {
      dead.add(sessionId);
      continue;
    }
    const session = liveSessionOf(pid, file);
    const other = running.get(sessionId);
    if (!other || urgency(session) > urgency(other)) running.set(sessionId, session);
  }
  const autoCompactWindow = readAutoCompactWindow(claudeConfigDir);
  const withWindow = new Set(hookFiles.chatsWith("windows"));
  const withEnd = new Set(hookFiles.chatsWith("ends"));
  return {
    running,
    dead,
    hasLiveFiles: namesStillIn(claudeConfigDir).includes("sessions"),
    autoCompactWindow,
    waits: readWaits(hookFiles),
    withEnd,
    windowOf: (sessionId) => (withWindow.has(sessionId) ? hookFiles.read("windows", sessionId) : undefined),
    endOf: (sessionId) =>
      withEnd.has(sessionId) ? timeOf(hookFiles.read("ends", sessionId)?.at) : undefined,
  };
}

/** The waits are masked again, since the hook may be of a version that knows fewer kinds of secret. */
function readWaits(hookFiles: HookFiles): Map<string, Wait> {
  const waits = new Map<string, Wait>();
  const line = (value: unknown) => safeLine(textOf(value) ?? "", 300);
  for (const sessionId of hookFiles.chatsWith("waits")) {
    const wait = hookFiles.read("waits", sessionId);
    const at = timeOf(wait?.at);
    if (wait && at)
      waits.set(sessionId, {
        ...wait,
        at,
        kind: line(wait.kind),
        tool: line(wait.tool),
        detail: line(wait.detail),
      });
  }
  return waits;
}

export function readAutoCompactWindow(claudeConfigDir: string): number | undefined {
  return countOf(readSmallJson(join(claudeConfigDir, "settings.json")).autoCompactWindow) || undefined;
}

function liveSessionOf(pid: number, file: Loose): LiveSession {
  return {
    pid,
    status: textOf(file.status),
    waitingFor: safeLine(textOf(file.waitingFor) ?? "", 200) || undefined,
    cwd: safe(textOf(file.cwd) ?? "", 4096) || undefined,
    updatedAt: timeOf(file.statusUpdatedAt ?? file.updatedAt),
  };
}

function isSameProcess(pid: number, startTime: unknown): boolean {
  return processTable.isRunning(pid, startTime ? String(startTime) : undefined);
}

/** A file that is being rewritten reads as empty or half written, so a failed parse is tried once more. */
function readSmallJson(path: string): Loose {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    const read = () => parseLoose(readFileSync(path, "utf8"));
    return (stats?.isFile() && stats.size < MB && (read() ?? read())) || {};
  } catch {
    return {};
  }
}
