import type { AgentHomes, AgentName } from "../../core/agents.ts";
import { isPlainId } from "../conversations/hook-files.ts";
import type { TranscriptEnd } from "./agents/agent.ts";
import { AGENTS, agentNamed } from "./agents/registry.ts";
import type { Digest } from "./transcripts/digest.ts";
import { lookAgain, lookAtPath, type TranscriptFile } from "./transcripts/files.ts";
import { emptySummary } from "./transcripts/summary.ts";
import { outerLinesOf } from "./transcripts/tail.ts";

/** Reads the end of one transcript, for the calls that must not wait for the index. */
export class TranscriptEnds {
  private last: { chatId: string; file: TranscriptFile; end: TranscriptEnd } | undefined;

  constructor(private readonly homes: AgentHomes) {}

  /** Without `agent`, each agent's files are tried. */
  at(chatId: string, agent?: AgentName): TranscriptEnd | undefined {
    const known = this.last?.chatId === chatId ? this.last : undefined;
    const file = (known && lookAgain(known.file)) ?? this.find(chatId, agent);
    if (!file) return undefined;
    if (known?.file.size !== file.size) this.last = { chatId, file, end: agentNamed(file.agent).endOf(file) };
    return this.last?.end;
  }

  private find(chatId: string, only: AgentName | undefined): TranscriptFile | undefined {
    if (!isPlainId(chatId)) return undefined;
    for (const agent of only ? [agentNamed(only)] : AGENTS) {
      const file = agent.fileOf(this.homes[agent.name], chatId);
      if (file) return file;
    }
    return undefined;
  }
}

/** A transcript's start says whose it is, and its end says how it ended. */
export function outlineOf(file: TranscriptFile): Digest {
  const digest = agentNamed(file.agent).digest(emptySummary(), file);
  digest.readsOtherFiles = false;
  for (const [index, line] of outerLinesOf(file).entries()) digest.addLine(Buffer.from(line), index);
  return digest;
}

export function transcriptEndAt(path: string, agent?: AgentName): TranscriptEnd | undefined {
  const file = lookAtPath(path, agent);
  return file && agentNamed(file.agent).endOf(file);
}
