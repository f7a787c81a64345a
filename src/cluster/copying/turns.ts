/** A copy through NATS is a series of calls, in which the two ends take turns. */
import { MB } from "../../core/text.ts";
import type { CopyOffer, CopyRequest, CopyResult, NextPiece, Piece } from "../../device/copying.ts";
import { failed, type Outcome, returned } from "../wire/protocol.ts";

const BATCH_BYTES = 4 * MB;
const BATCH_PIECES = 3000;

export interface Batch {
  pieces: Piece[];
  /** What stopped the reading after these. */
  fault?: Outcome;
}

/** The caller's. The first has `request`. The one that sends gives its `offer` first, and then batches. */
export interface CopyTurn {
  copyId: string;
  request?: CopyRequest;
  offer?: CopyOffer;
  batch?: Batch;
  /** The caller, who receives, wants no more. */
  isLast?: boolean;
}

/** The device's. With none of the first three, it asks for a batch. */
export interface CopyAnswer {
  offer?: CopyOffer;
  batch?: Batch;
  result?: CopyResult;
  progress?: string | undefined;
}

export async function nextBatch(next: NextPiece): Promise<Batch> {
  const pieces: Batch["pieces"] = [];
  try {
    for (let bytes = 0; bytes < BATCH_BYTES && pieces.length < BATCH_PIECES; ) {
      const piece = await next();
      if (!piece) break;
      // The reader uses its buffer again.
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
