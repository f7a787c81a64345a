/** A copy through NATS is a series of calls, in which the two ends take turns. */

import { MB } from "../../core/text.ts";
import type { NextPiece } from "../../device/copying.ts";
import type { Batch } from "../wire/host-api.ts";
import { failed, returned } from "../wire/outcome.ts";

const BATCH_BYTES = 4 * MB;
const BATCH_PIECES = 3000;

export async function nextBatch(next: NextPiece): Promise<Batch> {
  const pieces: Batch["pieces"] = [];
  try {
    for (let bytes = 0; bytes < BATCH_BYTES && pieces.length < BATCH_PIECES; ) {
      const piece = await next();
      if (!piece) break;
      // The reader reuses its buffer, so the bytes are copied.
      pieces.push(piece.kind === "bytes" ? { ...piece, bytes: Buffer.from(piece.bytes) } : piece);
      if (piece.kind === "bytes") bytes += piece.bytes.length;
    }
    return { pieces };
  } catch (error) {
    return { pieces, fault: failed(error) };
  }
}

export function piecesFrom(fetch: () => Promise<Batch | undefined>): NextPiece {
  let batch: Batch | undefined;
  return async () => {
    if (!batch?.pieces.length && !batch?.fault) batch = await fetch();
    if (batch?.fault && batch.pieces.length === 0) returned(batch.fault);
    return batch?.pieces.shift();
  };
}
