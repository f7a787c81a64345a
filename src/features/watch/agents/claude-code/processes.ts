import { join } from "node:path";
import { processTable } from "../../../../infra/processes/processes.ts";
import { namesStillIn } from "../../transcripts/files.ts";
import { countOf, type Loose, readSmallJson, textOf, timeOf } from "../../transcripts/loose.ts";
import { safe, safeLine } from "../../transcripts/words.ts";
import type { LiveSession, Processes } from "../agent.ts";

// With two terminals on one session, the session takes the status of the one that needs the person more.
const URGENCY = ["idle", "busy", "waiting"];

/** What the running processes say of themselves, in `sessions/PID.json`. Older releases write no such files. */
export function processes(home: string): Processes {
  const folder = join(home, "sessions");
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
  return { running, dead, hasLiveFiles: namesStillIn(home).includes("sessions") };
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
