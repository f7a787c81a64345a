import { closeSync, openSync, readFileSync, readSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../../../core/errors.ts";
import { KB } from "../../../../core/text.ts";
import { type Layout, lookAgain, namesStillIn, type TranscriptFile } from "../../transcripts/files.ts";
import { parseLoose } from "../../transcripts/loose.ts";
import { safe } from "../../transcripts/words.ts";
import { folderIn, historyIn } from "./messages.ts";

const CHATS = "chats";
// The opening message lists up to 200 of the project's files, and holds the person's GEMINI.md.
const OPENING_BYTES = 1024 * KB;

/** `PROJECT/chats/session-TIME-ID.jsonl`, with subagents in `PROJECT/chats/CHAT/`. Older releases wrote `.json`. */
export const chats: Layout = {
  folder: "tmp",
  depth: 3,
  leadsOn: (parts) =>
    parts.length === 1 || (parts[1] === CHATS && parts.length <= 3 && !parts.at(-1)?.includes(".")),
  onlyEntryOf: (parts) => (parts.length === 1 ? CHATS : undefined),
  nameOf(parts) {
    const name = /^([^.]+)\.jsonl?$/.exec(parts.at(-1) ?? "")?.[1];
    const folderSession = parts.length === 4 ? parts[2] : undefined;
    if (!name || parts[1] !== CHATS) return undefined;
    if (!folderSession && (parts.length !== 3 || !name.startsWith("session-"))) return undefined;
    return { name, projectFolder: parts[0] ?? "", isAgents: folderSession !== undefined, folderSession };
  },
};

/** A name ends in only eight characters of the id. A resumed chat can have two files, and the newer one counts. */
export function fileOf(home: string, chatId: string): TranscriptFile | undefined {
  const root = join(home, chats.folder);
  const files = namesStillIn(root).flatMap((project) =>
    namesStillIn(join(root, project, CHATS)).flatMap((entry) => {
      const name = entry.includes(`-${chatId.slice(0, 8)}.`) && chats.nameOf([project, CHATS, entry]);
      const file = name && lookAgain({ ...name, agent: "gemini", path: join(root, project, CHATS, entry) });
      return file && startOf(file.path, KB).includes(`"${chatId}"`) ? file : [];
    }),
  );
  return files.sort((a, b) => b.mtimeMs - a.mtimeMs)[0];
}

/** Gemini CLI notes the project's folder beside `chats`, and resumes a chat only from there. */
export function projectRootOf(transcript: string): string | undefined {
  const project = transcript.slice(0, transcript.lastIndexOf(`/${CHATS}/`));
  return attempt(() => readFileSync(join(project, ".project_root"), "utf8").trim()) || undefined;
}

export function folderOf(transcript: string): string | undefined {
  const root = projectRootOf(transcript);
  if (root) return root;
  const start = startOf(transcript, OPENING_BYTES);
  const texts = transcript.endsWith(".json") ? [start] : start.split("\n", 3);
  const records = texts.map((text) => parseLoose(text) ?? {});
  return records.flatMap((record) => [record, ...historyIn(record)].flatMap((one) => folderIn(one) ?? []))[0];
}

export function exactFolder(transcript: string, masked: string): string | undefined {
  const folder = folderOf(transcript);
  return folder && safe(folder, 4096) === masked ? folder : undefined;
}

function startOf(path: string, most: number): string {
  const fd = attempt(() => openSync(path, "r"));
  if (fd === undefined) return "";
  const bytes = Buffer.allocUnsafe(most);
  const size = attempt(() => readSync(fd, bytes, 0, most, 0)) ?? 0;
  closeSync(fd);
  return bytes.toString("utf8", 0, size);
}
