import { readFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../../../core/errors.ts";
import { shellWord } from "../../../../core/text.ts";
import { LONGEST_TITLE } from "../../transcripts/digest.ts";
import { unmaskedFolder } from "../../transcripts/exact-folder.ts";
import { idOf, parseLoose } from "../../transcripts/loose.ts";
import { safeLine } from "../../transcripts/words.ts";
import type { Agent } from "../agent.ts";
import { CodexDigest } from "./digest.ts";
import { endOf } from "./end.ts";
import { fileOf, isArchived, layouts } from "./files.ts";
import { processes } from "./processes.ts";
import { QUESTION } from "./tool-calls.ts";

const NAMES = "session_index.jsonl";

export const codex: Agent = {
  name: "codex",
  label: "Codex",
  layouts,
  digest: (summary, file) => new CodexDigest(summary, file),
  titles: { files: (home) => [join(home, NAMES)], read: titlesIn },
  fileOf,
  endOf,
  processes,
  windowOf: ({ recorded }) =>
    recorded ? { tokens: recorded, source: "the window that Codex records" } : null,
  questionTools: { [QUESTION]: "" },
  resumeCommand(chatId, transcript) {
    const id = `${chatId.startsWith("-") ? "-- " : ""}${shellWord(chatId)}`;
    return `${isArchived(transcript ?? "") ? `codex unarchive ${id} && ` : ""}codex resume ${id}`;
  },
  namesChatInCalls: true,
  resumesWhileOpen: true,
  exactFolder: (transcript, masked) => unmaskedFolder(transcript, masked),
};

/** Each renaming adds a line, so a chat's last line holds. */
function titlesIn(home: string): Map<string, string> {
  const names = new Map<string, string>();
  for (const line of attempt(() => readFileSync(join(home, NAMES), "utf8").split("\n")) ?? []) {
    const { id, thread_name: name } = parseLoose(line) ?? {};
    const chatId = idOf(id);
    // Codex first names a chat after its prompt. Where it cuts that through a secret, the half would pass the screen.
    if (chatId && typeof name === "string" && !name.endsWith("…"))
      names.set(chatId, safeLine(name, LONGEST_TITLE));
  }
  return names;
}
