import { isUtf8 } from "node:buffer";
import {
  ProtocolError,
  ProtocolErrorCode,
  type ReadResourceResult,
  ResourceNotFoundError,
  type Server,
} from "@modelcontextprotocol/server";
import { LARGEST_PAGE, MOST_READ_BYTES } from "../../core/paging.ts";
import { formatBytes, percentDecoded } from "../../core/text.ts";
import type { Result } from "../../core/tool.ts";
import type { Request } from "../../dispatch/dispatcher.ts";
import type { Reply } from "../../dispatch/reply.ts";
import { MASKED_NOTE, PICTURE_NOTE } from "../../features/sessions/files.ts";
import { mediaTypeOf } from "../../features/sessions/media-types.ts";

const TEMPLATE = "sessionwell://session/{session_id}/files/{+path}";
const URI = /^sessionwell:\/\/session\/([^/]+)\/files\/(.*)$/s;
const SESSIONS_PER_PAGE = 10;

export type CallTool = (name: string, request: Omit<Request, "tool" | "caller">) => Promise<Reply>;
type Ask = (tool: string, input: Result) => Promise<Result>;
type FileRow = { path: string; type: string; size: number };

/** Resources go through the same tools, and so the same checks, as a model's calls. */
export function serveResources(server: Server, callTool: CallTool): void {
  const ask: Ask = async (tool, input) =>
    (await callTool(tool, { arguments: input, via: "mcp", opensConversation: false })).result;
  server.setRequestHandler("resources/templates/list", () => ({
    resourceTemplates: [
      { uriTemplate: TEMPLATE, name: "session-file", description: "A file in a code session's workdir." },
    ],
  }));
  server.setRequestHandler("resources/list", async ({ params }) => {
    const page = await ask("session_list", { page_size: SESSIONS_PER_PAGE, cursor: params?.cursor });
    if (!page.ok) throw protocolError(page);
    const sessions = page.sessions as { session_id: string }[];
    const resources = [];
    // The sessions are listed in turn, since a person may be allowed fewer calls at once than a page has
    // sessions.
    for (const { session_id } of sessions) resources.push(...(await topLevelFiles(ask, session_id)));
    return { resources, nextCursor: (page.next_cursor as string | null) ?? undefined };
  });
  server.setRequestHandler("resources/read", ({ params }) => readResource(ask, params.uri));
}

async function topLevelFiles(ask: Ask, sessionId: string): Promise<{ uri: string; name: string }[]> {
  const listing = await ask("session_files", { session_id: sessionId, page_size: LARGEST_PAGE });
  // A session that has gone has no files, but a list cut short by a limit would pass for whole.
  if (listing.code === "resource_exhausted") throw protocolError(listing);
  return ((listing.files ?? []) as FileRow[])
    .filter(({ type }) => type === "file")
    .map(({ path, size }) => ({
      uri: `sessionwell://session/${sessionId}/files/${encodeURIComponent(path)}`,
      name: path,
      mimeType: mediaTypeOf(path),
      size,
      description: lossIn(listing),
    }));
}

async function readResource(ask: Ask, uri: string): Promise<ReadResourceResult> {
  const [, sessionId, encodedPath] = URI.exec(uri) ?? [];
  if (encodedPath === undefined) throw new ResourceNotFoundError(uri);
  const path = percentDecoded(encodedPath);
  const file = await ask("session_read_file", {
    session_id: sessionId,
    path,
    max_bytes: MOST_READ_BYTES,
    encoding: "base64",
  });
  if (file.code === "not_found")
    throw new ResourceNotFoundError(uri, `Resource not found: ${uri}. ${file.error}`);
  if (!file.ok) throw protocolError(file);
  if (file.truncated) {
    throw protocolError({
      error: `The file has ${formatBytes(Number(file.size))}, and a resource at most ${formatBytes(MOST_READ_BYTES)}.`,
      remedy: "Read it in parts with session_read_file.",
    });
  }
  const blob = String(file.content);
  const bytes = Buffer.from(blob, "base64");
  const isText = isUtf8(bytes) && !bytes.includes(0);
  const mimeType = mediaTypeOf(path) ?? (isText ? "text/plain" : "application/octet-stream");
  // A control character takes six characters in JSON, and clients hang up on 10 MiB.
  const fits = isText && JSON.stringify(bytes.toString()).length <= 2 * MOST_READ_BYTES;
  const content = fits ? { uri, mimeType, text: bytes.toString() } : { uri, mimeType, blob };
  // A resource has no field for a note, and a model sees only its contents.
  const loss = lossIn(file);
  return {
    contents: [content, ...(loss ? [{ uri: `${uri}#note`, mimeType: "text/plain", text: loss }] : [])],
  };
}

/** The tool's other notes speak of its own arguments and fields. */
function lossIn({ note = "" }: Result): string | undefined {
  return String(note).replace(PICTURE_NOTE, "").replace(MASKED_NOTE, "").trim() || undefined;
}

function protocolError({ code, error, remedy }: Result): ProtocolError {
  const kind = code === "internal" ? ProtocolErrorCode.InternalError : ProtocolErrorCode.InvalidParams;
  return new ProtocolError(kind, `${error} ${remedy}`);
}
