import { lstatSync, readdirSync, statSync } from "node:fs";
import { type AgentName, DEFAULT_AGENT } from "../../../core/agents.ts";

/** What a transcript's path says of it. */
export interface TranscriptName {
  /** For a chat's own file, the chat's id, unless the digest sets `chatId`. */
  name: string;
  /** The folder that the agent keeps for the project, or else empty. */
  projectFolder: string;
  /** Whether the path is that of a subagent's file. */
  isAgents: boolean;
  /** The chat whose folder a subagent's file is in. */
  folderSession: string | undefined;
}

/** How an agent arranges transcripts under one folder. `parts` are the names on the way down from that folder. */
export interface Layout {
  /** The folder, within the agent's own. */
  folder: string;
  /** How many parts the path of a chat's own file has. */
  depth: number;
  /** Whether the path may be a folder with transcripts somewhere under it. */
  leadsOn(parts: string[]): boolean;
  /** False for a folder whose name shows that none of its chats began in `folder` or under it. */
  mayBeOf?(parts: string[], folder: string): boolean;
  /** For a folder in which only one entry matters, that entry. This saves a listing and a file watch. */
  onlyEntryOf?(parts: string[]): string | undefined;
  /**
   * Undefined for a path that is no transcript's. The name's ending says how it is read: `.jsonl` a line at a time as
   * it grows, `.jsonl.zst` likewise once unpacked, and `.json` whole, afresh at each change.
   */
  nameOf(parts: string[]): TranscriptName | undefined;
}

export interface TranscriptPlace extends TranscriptName {
  agent: AgentName;
  path: string;
}

export interface TranscriptFile extends TranscriptPlace {
  inode: string;
  size: number;
  mtimeMs: number;
  bornMs: number;
}

/** An agent moves and deletes files at any time. */
export function namesStillIn(folder: string): string[] {
  try {
    return statSync(folder, { throwIfNoEntry: false })?.isDirectory() ? readdirSync(folder) : [];
  } catch {
    return [];
  }
}

/** The file as it is now. Undefined when it is gone or empty. `onAliased` hears of a file that has another name too. */
export function lookAgain(
  place: TranscriptPlace,
  onAliased?: (path: string) => void,
): TranscriptFile | undefined {
  try {
    const own = lstatSync(place.path, { throwIfNoEntry: false });
    if (own && (own.isSymbolicLink() || own.nlink > 1)) onAliased?.(place.path);
    const stats = own?.isSymbolicLink() ? statSync(place.path, { throwIfNoEntry: false }) : own;
    if (!stats?.isFile() || stats.size === 0) return undefined;
    const { ino, size, mtimeMs, birthtimeMs } = stats;
    // Spreading the place would cost as much as the stat.
    const { agent, path, name, projectFolder, isAgents, folderSession } = place;
    const [inode, bornMs] = [String(ino), birthtimeMs || mtimeMs];
    return { agent, path, name, projectFolder, isAgents, folderSession, inode, size, mtimeMs, bornMs };
  } catch {
    return undefined;
  }
}

export function hasContent(path: string): boolean {
  return lookAtPath(path) !== undefined;
}

export function lookAtPath(path: string, agent = DEFAULT_AGENT): TranscriptFile | undefined {
  return lookAgain({ agent, path, name: "", projectFolder: "", isAgents: false, folderSession: undefined });
}
