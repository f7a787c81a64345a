import type { HookFiles } from "../../features/conversations/hook-files.ts";
import { processTable } from "../../infra/processes/processes.ts";

/** Notes which process runs a chat, so that the list knows it is live and a server knows whose calls it gets. */
export function noteProcess(event: unknown, chat: string, agentPid: () => number, files: HookFiles): void {
  // The other events come often, and finding the process runs `ps` on macOS.
  if (!["SessionStart", "UserPromptSubmit", "Notification", "SessionEnd"].includes(String(event))) return;
  const pid = agentPid();
  if (!(pid > 1)) return;
  const [name, startTime] = [String(pid), processTable.stat(pid)?.startTime];
  const before = files.read("processes", name);
  const same = before?.chat === chat && before.startTime === startTime ? before : undefined;
  if (event === "SessionEnd") {
    if (same) files.remove("processes", name);
    return;
  }
  const since = same?.since ?? new Date(Date.now() - 1000 * process.uptime()).toISOString();
  const heardAtTick = processTable.stat(process.pid)?.startTime;
  files.write("processes", name, { chat, startTime, since, heardAtTick });
}
