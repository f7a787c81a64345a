import { basename, dirname, join } from "node:path";
import { unmaskedFolder } from "../../transcripts/exact-folder.ts";
import { type Layout, lookAgain, namesStillIn, type TranscriptFile } from "../../transcripts/files.ts";

// Deep enough for PROJECT/CHAT/subagents/workflows/ID, and for one more level that a later Claude Code may add.
const DEEPEST_FOLDER = 6;

/** `PROJECT/CHAT.jsonl`, with its subagents under `PROJECT/CHAT/subagents/`, or beside it in older releases. */
export const projects: Layout = {
  folder: "projects",
  depth: 2,
  leadsOn: (parts) => parts.length === 1 || (parts.length <= DEEPEST_FOLDER && !parts.at(-1)?.includes(".")),
  // Claude Code shortens a long name.
  mayBeOf: ([name = ""], folder) => name.startsWith(projectFolderName(folder).slice(0, 100)),
  onlyEntryOf: (parts) => (parts.length === 2 ? "subagents" : undefined),
  nameOf(parts) {
    const name = /^([^.]+)\.jsonl$/.exec(parts.at(-1) ?? "")?.[1];
    if (!name || parts.length < 2) return undefined;
    const folderSession = parts.length > 2 ? parts[1] : undefined;
    const isAgents = folderSession !== undefined || name.startsWith("agent-");
    return { name, projectFolder: parts[0] ?? "", isAgents, folderSession };
  },
};

export function projectFolderName(cwd: string): string {
  return cwd.replaceAll(/[^A-Za-z0-9]/g, "-");
}

export function fileOf(home: string, name: string): TranscriptFile | undefined {
  const root = join(home, projects.folder);
  for (const projectFolder of namesStillIn(root)) {
    const path = join(root, projectFolder, `${name}.jsonl`);
    const file = lookAgain({
      agent: "claude-code",
      path,
      name,
      projectFolder,
      isAgents: false,
      folderSession: undefined,
    });
    if (file) return file;
  }
  return undefined;
}

/** Like the digest, this takes the folder that the transcript is filed under, or else the first one. */
export function exactFolder(transcript: string, masked: string): string | undefined {
  return unmaskedFolder(
    transcript,
    masked,
    (folder) => projectFolderName(folder) === basename(dirname(transcript)),
  );
}
