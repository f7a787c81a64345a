import { closeSync, openSync, readSync } from "node:fs";
import { join } from "node:path";
import { unless } from "../../core/errors.ts";
import { KB } from "../../core/text.ts";
import { Digest } from "./transcripts/digest.ts";
import { lookAgain, lookAtPath, namesStillIn, type TranscriptFile } from "./transcripts/files.ts";
import { objectOf, parseLoose, textOf } from "./transcripts/loose.ts";
import { emptySummary } from "./transcripts/summary.ts";

// How much of a transcript's end to read. The smaller size is nearly always enough.
const TAIL_BYTES = [64 * KB, 2048 * KB];

export interface TranscriptEnd {
  /** The folder that the session is in now, which may not be where it started. */
  cwd: string | undefined;
  contextTokens: number | undefined;
}

/** Reads the end of one transcript, for the calls that must not wait for the index. */
export class TranscriptEnds {
  private last: { file: TranscriptFile; end: TranscriptEnd } | undefined;

  constructor(private readonly claudeConfigDir: string) {}

  at(sessionId: string): TranscriptEnd | undefined {
    const known = this.last?.file.name === sessionId ? this.last : undefined;
    const file = (known && lookAgain(known.file)) ?? this.find(sessionId);
    if (!file) return undefined;
    if (known?.file.size !== file.size) this.last = { file, end: readEnd(file) };
    return this.last?.end;
  }

  private find(name: string): TranscriptFile | undefined {
    const projects = join(this.claudeConfigDir, "projects");
    for (const projectFolder of /^[\w-]+$/.test(name) ? namesStillIn(projects) : []) {
      const path = join(projects, projectFolder, `${name}.jsonl`);
      const file = lookAgain({ path, name, projectFolder, isAgents: false, folderSession: undefined });
      if (file) return file;
    }
    return undefined;
  }
}

export function transcriptEndAt(path: string): TranscriptEnd | undefined {
  const file = lookAtPath(path);
  return file && readEnd(file);
}

function readEnd(file: TranscriptFile): TranscriptEnd {
  let cwd: string | undefined;
  for (const bytes of TAIL_BYTES) {
    for (const line of tailOf(file, bytes).split("\n").reverse()) {
      const record = parseLoose(line);
      if (!record || record.isSidechain === true) continue;
      cwd ??= textOf(record.cwd);
      if (record.subtype === "compact_boundary") return { cwd, contextTokens: undefined };
      if (record.type !== "assistant") continue;
      const digest = new Digest(emptySummary(), file);
      // Only the usage is wanted, and any text would be masked first.
      const message = { ...objectOf(record.message), content: [] };
      digest.add({ type: record.type, isApiErrorMessage: record.isApiErrorMessage, message }, 0);
      if (digest.summary.contextTokens) return { cwd, contextTokens: digest.summary.contextTokens };
    }
  }
  return { cwd, contextTokens: undefined };
}

function tailOf({ path, size }: TranscriptFile, most: number): string {
  const fd = unless(["ENOENT", "EACCES"], () => openSync(path, "r"));
  if (fd === undefined) return "";
  try {
    const bytes = Buffer.allocUnsafe(Math.min(size, most));
    return bytes.toString("utf8", 0, readSync(fd, bytes, 0, bytes.length, size - bytes.length));
  } finally {
    closeSync(fd);
  }
}
