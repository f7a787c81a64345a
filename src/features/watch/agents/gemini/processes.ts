import { processTable } from "../../../../infra/processes/processes.ts";
import type { HookFiles } from "../../../conversations/hook-files.ts";
import type { LiveSession, Processes } from "../agent.ts";
import { SHELL_TOOL } from "./tool-calls.ts";

// Gemini CLI wraps each of the model's commands in a script that names a file of this kind.
const SHELL_SCRIPT = /bgpids\.tmp|shell_pgrep_/;

/** Gemini CLI keeps no list of its processes, so its hook notes each one. */
export function processes(_home: string, hookFiles: HookFiles): Processes {
  const running = new Map<string, LiveSession>();
  const dead = new Set<string>();
  for (const name of hookFiles.chatsWith("processes")) {
    const [pid, note] = [Number(name), hookFiles.read("processes", name)];
    if (!note) continue;
    if (!processTable.isRunning(pid, note.startTime)) dead.add(note.chat);
    else if (hookFiles.read("waits", note.chat)?.tool === SHELL_TOOL && hasShellSince(pid, note.heardAtTick))
      running.set(note.chat, { pid, status: "busy", updatedAt: new Date().toISOString() });
    // The dialog about a usage limit has no hook.
    else running.set(note.chat, { pid, status: "open", updatedAt: note.since, onlyToolsAreReported: true });
  }
  return { running, dead, hasLiveFiles: hookFiles.hasEver("processes") };
}

/** No event tells that the person has allowed a command, but a shell that began after the question does. */
function hasShellSince(pid: number, tick: string | undefined): boolean {
  return processTable.pids().some((other) => {
    const stat = processTable.stat(other);
    const isNewChild = stat?.parent === pid && Number(stat.startTime) >= Number(tick);
    return isNewChild && SHELL_SCRIPT.test(processTable.commandLine(other));
  });
}
