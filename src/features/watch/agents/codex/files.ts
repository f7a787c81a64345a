import { basename, join } from "node:path";
import { type Layout, lookAgain, namesStillIn, type TranscriptFile } from "../../transcripts/files.ts";

// A rewind carries the chat on in a new file, which has an id of its own after the chat's.
const ROLLOUT =
  /^rollout-\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-([\da-f-]{36})(?:_([\da-f-]{36}))?\.jsonl(?:\.zst)?$/;
const ARCHIVE = "archived_sessions";
const IN_HOME = /^(.*)\/(sessions|archived_sessions)\/(?:\d+\/){0,3}[^/]+$/;

function layoutOf(folder: string, depth: number): Layout {
  return {
    folder,
    depth,
    leadsOn: (parts) => parts.length <= 3 && parts.every((part) => /^\d+$/.test(part)),
    nameOf(parts) {
      const name = ROLLOUT.exec(parts.at(-1) ?? "")?.[1];
      return name ? { name, projectFolder: "", isAgents: false, folderSession: undefined } : undefined;
    },
  };
}

/** `sessions/YYYY/MM/DD/rollout-TIME-ID.jsonl`. The archive has no folders. */
export const layouts = [layoutOf("sessions", 4), layoutOf(ARCHIVE, 1)];

export function isArchived(path: string): boolean {
  return IN_HOME.exec(path)?.[2] === ARCHIVE;
}

/** The chat's newest file. */
export function fileOf(home: string, chatId: string): TranscriptFile | undefined {
  const [file] = filesIn(home, (chat) => chat === chatId);
  return file;
}

/** Another chat's newest file, in the home that `file` is in. */
export function fileBeside(file: TranscriptFile, chatId: string): TranscriptFile | undefined {
  const [other] = filesIn(IN_HOME.exec(file.path)?.[1], (chat) => chat === chatId);
  return other;
}

/** The file that `file` carries on from, by the id that a header gives it. */
export function baseOf(file: TranscriptFile, fileId: string): TranscriptFile | undefined {
  const [base] = filesIn(IN_HOME.exec(file.path)?.[1], (chat, own = chat) => own === fileId);
  return base;
}

/** The files that the same chat had before a rewind started this one. Their ids sort by time. */
export function earlierFilesOf({ path, name }: TranscriptFile): TranscriptFile[] {
  const id = ROLLOUT.exec(basename(path))?.[2];
  return id ? [...filesIn(IN_HOME.exec(path)?.[1], (chat, own = "") => chat === name && own < id)] : [];
}

/** The newest first. */
function* filesIn(
  home: string | undefined,
  isWanted: (chat: string, own?: string) => boolean,
): Generator<TranscriptFile> {
  function* under(root: string, layout: Layout, parts: string[]): Generator<TranscriptFile> {
    const folder = join(root, ...parts);
    for (const entry of namesStillIn(folder).sort().reverse()) {
      const [, chat, own] = ROLLOUT.exec(entry) ?? [];
      const name = chat && isWanted(chat, own) && layout.nameOf([entry]);
      const file = name && lookAgain({ ...name, agent: "codex", path: join(folder, entry) });
      if (file) yield file;
      else if (layout.leadsOn([...parts, entry])) yield* under(root, layout, [...parts, entry]);
    }
  }
  if (home !== undefined) for (const layout of layouts) yield* under(join(home, layout.folder), layout, []);
}
