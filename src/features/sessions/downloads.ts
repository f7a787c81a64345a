/** A whole file for the page, read a part at a time, so that its size does not matter. */
import * as z from "zod";
import { Refusal } from "../../core/errors.ts";
import { MB, quote } from "../../core/text.ts";
import { defineTool } from "../../core/tool.ts";
import type { FilePart } from "../../device/device.ts";
import { withMasks } from "../../infra/masking/masks.ts";
import { sessionId } from "./shapes.ts";

export const PART_BYTES = 2 * MB;

export const filePart = defineTool({
  name: "file_part",
  title: "Read part of a file",
  description: "A file's size and time, and some of its bytes.",
  effect: { readOnly: true },
  input: {
    session_id: sessionId,
    path: z.string().min(1),
    offset: z.int().min(0).default(0),
    length: z.int().min(0).max(PART_BYTES).default(0),
  },
  output: {} as Record<string, z.ZodType>,
  run: async ({ files }, call, { session_id, path, offset, length }) => ({
    ...(await files.readPart(call, session_id, path, offset, length)),
  }),
});

export type ReadPart = (offset: number, length: number) => Promise<FilePart>;

/** The file up to the size that it had at `first`. It may grow meanwhile, as a log does, but not be rewritten. */
export async function* maskedBytes(first: FilePart, read: ReadPart): AsyncGenerator<Buffer> {
  for (let [part, offset] = [first, 0]; ; ) {
    const { masked = [] } = part;
    const bytes = Buffer.from(part.base64, "base64").subarray(0, first.size - offset);
    if (bytes.length === 0 && offset < first.size) throw rewritten(part);
    // A value that began in the part before has had its mask there.
    const start = masked.find((range) => range.start < offset && range.end > offset)?.end ?? offset;
    yield withMasks(bytes.subarray(start - offset), masked, start);
    const nextOffset = offset + bytes.length;
    if (nextOffset >= first.size) return;
    const next = await read(nextOffset, PART_BYTES);
    if (next.size !== part.size || next.modifiedMs !== part.modifiedMs) {
      const again = next.size > part.size && (await read(offset, bytes.length));
      if (!again || !bytes.equals(Buffer.from(again.base64, "base64"))) throw rewritten(part);
    }
    [part, offset] = [next, nextOffset];
  }
}

function rewritten({ path }: FilePart): Refusal {
  return new Refusal("conflict", `${quote(path)} was rewritten during its download.`, "Download it again.");
}
