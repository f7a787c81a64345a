import * as z from "zod";
import { nextCursor, pagingInput } from "../../core/paging.ts";
import { defineTool, flag } from "../../core/tool.ts";
import { sessionId } from "./shapes.ts";

const encoding = z.enum(["utf8", "base64"]);
const filePath = z.string().min(1).describe("Relative to the workdir.");

export const listInput = {
  session_id: sessionId,
  path: z.string().default("").describe("A folder, relative to the workdir."),
  ...pagingInput,
};

export const listOutput = {
  path: z.string(),
  files: z.array(
    z.object({ path: z.string(), type: z.enum(["file", "directory", "symlink", "other"]), size: z.int() }),
  ),
  next_cursor: nextCursor,
  note: z.string().optional(),
};

export const readInput = {
  session_id: sessionId,
  path: filePath,
  offset: z.int().min(0).default(0).describe("The byte to start at, 0 by default."),
  max_bytes: z.int().min(0).optional().describe("About 8,000 by default, at most 3 MB."),
  as_image: flag("For a PNG, JPEG, GIF or WebP file."),
  encoding: encoding.optional().describe("base64 gives exact bytes even for text."),
};

export const readOutput = {
  path: z.string(),
  size: z.int().describe("Of the whole file."),
  content: z.string().describe("Empty for a picture."),
  encoding,
  truncated: z.boolean(),
  next_offset: z.int().optional().describe("Pass as offset to read on."),
  note: z.string().optional(),
};

export const writeInput = {
  session_id: sessionId,
  path: filePath,
  content: z.string().describe("The whole file."),
  encoding: encoding.default("utf8").describe("utf8 by default; base64 for a binary file."),
};

export const sessionFiles = defineTool({
  name: "session_files",
  title: "List a session's files",
  description:
    "List one folder of a session's workdir by name, the top one by default. " +
    "Use it to see what code has written; for a file's content use session_read_file. It runs no code, and leaves out the project's unchanged files. " +
    "Returns each entry's path, type and size in bytes.",
  effect: { readOnly: true },
  input: listInput,
  output: listOutput,
  run: ({ files, sessions }, call, input) =>
    sessions.withLoss(call, input.session_id, files.list(call, input)),
});

export const sessionReadFile = defineTool({
  name: "session_read_file",
  title: "Read a session's file",
  description:
    "Read a file in a session's workdir, as text, as base64 if it is binary, or with as_image as a picture of up to 3 MB. " +
    "Use it for a path from artifacts_created or session_files; to analyse a large file use execute_code. It changes nothing and works while code runs. " +
    "To give the person a file, `sessionwell cp SESSION_ID:PATH DEST` in a shell outside the sandbox copies it out. " +
    "Returns about 8,000 bytes by default, with size, encoding and truncated; pass next_offset as offset to read on.",
  effect: { readOnly: true },
  input: readInput,
  output: readOutput,
  run: ({ files, sessions }, call, input) =>
    sessions.withLoss(call, input.session_id, files.read(call, input)),
});

export const sessionWriteFile = defineTool({
  name: "session_write_file",
  title: "Write a session's file",
  description:
    "Write a whole file of up to 32 MB into a session's workdir, making its folders and replacing any file of that name. " +
    "Use it to give execute_code data or to try an edit privately; the project's files are there already, and `sessionwell cp FILE SESSION_ID:` in a shell outside the sandbox copies in any other. " +
    "It cannot write outside the workdir, and runs nothing. " +
    "Returns path and size.",
  effect: { destructive: true, idempotent: true },
  audit: "write",
  input: writeInput,
  output: { path: z.string(), size: z.int(), note: z.string().optional() },
  run: ({ files }, call, input) => files.write(call, input),
});

export const fileTools = [sessionFiles, sessionReadFile, sessionWriteFile];
