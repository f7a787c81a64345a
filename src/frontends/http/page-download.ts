/**
 * A download is a form's post, with the token as a field. A link could carry no header, a token in its address would
 * reach logs, and a ticket would be known to only one of a cluster's front ends.
 */
import type { Caller } from "../../core/call.ts";
import { Refusal, type RefusalCode } from "../../core/errors.ts";
import { visible } from "../../core/visible.ts";
import type { FilePart } from "../../device/device.ts";
import type { Dispatcher } from "../../dispatch/dispatcher.ts";
import { filePart, maskedBytes, PART_BYTES, type ReadPart } from "../../features/sessions/downloads.ts";

export async function answerDownload(
  form: URLSearchParams,
  caller: Caller,
  dispatch: Dispatcher["dispatch"],
): Promise<Response> {
  const file = { session_id: form.get("session_id"), path: form.get("path") };
  // Each part is a call of its own, and so passes the checks of the token and the workspace again.
  const read: ReadPart = async (offset, length) => {
    const { result, refused } = await dispatch({
      tool: filePart,
      arguments: { ...file, offset, length },
      caller,
      via: "page",
      opensConversation: false,
    });
    if (refused) throw new Refusal(result.code as RefusalCode, String(result.error), String(result.remedy));
    return result as unknown as FilePart;
  };
  const first = await read(0, PART_BYTES);
  const parts = maskedBytes(first, read);
  const body = new ReadableStream<Uint8Array>({
    async pull(stream) {
      const { done, value } = await parts.next();
      done ? stream.close() : stream.enqueue(value);
    },
  });
  return new Response(body, {
    headers: {
      "Content-Type": "application/octet-stream",
      "Content-Disposition": attachmentNamed(first.path),
      // Masks change the length. A download that fails lacks its last chunk, and so the browser knows.
      "Transfer-Encoding": "chunked",
      "X-Content-Type-Options": "nosniff",
      "Cache-Control": "no-store",
    },
  });
}

/** Code chose the name, so it may not make a hidden file, a path, or a name that reads as another. */
function attachmentNamed(path: string): string {
  const name = visible(path.slice(path.lastIndexOf("/") + 1).toWellFormed())
    .replaceAll(/[\p{Cc}"%*:<>?\\|]/gu, "_")
    .replace(/^[.\s-]/, "_");
  const encoded = encodeURIComponent(name).replaceAll(
    /['()]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16)}`,
  );
  return `attachment; filename="${name.replaceAll(/[^ -~]/g, "_")}"; filename*=UTF-8''${encoded}`;
}
