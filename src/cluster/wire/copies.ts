/** A copy through NATS is a series of calls, in which the two ends take turns. */

import { Refusal } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { MB } from "../../core/text.ts";
import { deferred, within } from "../../core/timing.ts";
import type {
  CopyEnd,
  CopyObserver,
  CopyOffer,
  CopyRequest,
  CopyResult,
  NextPiece,
} from "../../device/copying.ts";
import type { Device } from "../../device/device.ts";
import { hostEnd, interrupted } from "../../runtime/runtime.ts";
import type { Batch, CopyAnswer, CopyTurn } from "./host-api.ts";
import { failed, returned } from "./outcome.ts";

const BATCH_BYTES = 4 * MB;
const BATCH_PIECES = 3000;
/** How long a copy waits for a caller that has fallen silent. */
const PATIENCE_MS = 60_000;
// Only the receiver knows what came of a copy.
const SENT: CopyResult = {
  destination: "",
  files: 0,
  folders: 0,
  links: 0,
  bytes: 0,
  skipped: [],
  changed: [],
};

type Copier = Pick<Device, "copyFiles">;

/** A device's side of the copies under way. Each copy is one `copyFiles` call, so its session stays here until it ends. */
export class ServedCopies {
  private readonly copies = new Map<string, ServedCopy>();

  constructor(private readonly device: Copier) {}

  async answer(sessionId: string, turn: CopyTurn, cancelled: AbortSignal): Promise<CopyAnswer> {
    const key = `${sessionId} ${turn.copyId}`;
    const known = this.copies.get(key);
    if (known) return known.hear(turn, cancelled);
    if (!turn.request) {
      throw new Refusal(
        "conflict",
        "The copy was cut off: the session's device restarted, or gave up waiting. The files that arrived are whole.",
        "To finish it, copy again with --force.",
      );
    }
    const copy = new ServedCopy(this.device, sessionId, turn.request, turn.offer);
    const forget = () => this.copies.delete(key);
    this.copies.set(key, copy);
    copy.ended.then(forget, forget);
    return copy.nextAnswer(cancelled);
  }
}

class ServedCopy {
  readonly ended: Promise<CopyAnswer>;
  private readonly cancellation = new AbortController();
  /** Resolves to undefined once the copy has ended. */
  private answer = deferred<CopyAnswer | undefined>();
  private turn = deferred<CopyTurn>();
  private progress: string | undefined;

  constructor(device: Copier, sessionId: string, request: CopyRequest, offered: CopyOffer | undefined) {
    const farEnd: CopyEnd = {
      send: async (receive) => {
        if (!offered) throw interrupted();
        return receive(
          offered,
          piecesFrom(async () => (await this.say({})).batch),
        );
      },
      receive: async (offer, next) => {
        let turn = await this.say({ offer });
        while (!turn.isLast) turn = await this.say({ batch: await nextBatch(next) });
        return SENT;
      },
    };
    const progress = (message: string) => {
      this.progress = message;
    };
    this.ended = device
      .copyFiles(sessionId, request, { progress, cancelled: this.cancellation.signal, farEnd })
      .then((result) => ({ result }))
      .finally(() => this.answer.resolve(undefined));
  }

  hear(turn: CopyTurn, cancelled: AbortSignal): Promise<CopyAnswer> {
    this.answer = deferred();
    this.turn.resolve(turn);
    return this.nextAnswer(cancelled);
  }

  nextAnswer(cancelled: AbortSignal): Promise<CopyAnswer> {
    if (cancelled.aborted) this.cancellation.abort();
    cancelled.addEventListener("abort", () => this.cancellation.abort());
    return this.answer.promise.then((answer) => answer ?? this.ended);
  }

  private async say(answer: CopyAnswer): Promise<CopyTurn> {
    this.turn = deferred();
    this.answer.resolve({ ...answer, progress: this.progress });
    const turn = await within(PATIENCE_MS, this.turn.promise);
    if (!turn) throw interrupted();
    return turn;
  }
}

/** Copies between this machine's files and a session on a device, which `ask` reaches. */
export async function copyWithDevice(
  request: CopyRequest,
  observer: CopyObserver,
  ask: (turn: CopyTurn, cancelled: AbortSignal) => Promise<CopyAnswer>,
): Promise<CopyResult> {
  const here = hostEnd(request, observer);
  const copyId = newToken();
  const say = (turn: Omit<CopyTurn, "copyId">) => ask({ copyId, ...turn }, observer.cancelled);
  if (request.direction === "in") {
    return here.send(async (offer, next) => {
      for (
        let answer = await say({ request, offer });
        ;
        answer = await say({ batch: await nextBatch(next) })
      ) {
        if (answer.result) return answer.result;
        if (answer.progress) observer.progress?.(answer.progress);
      }
    });
  }
  const { offer } = await say({ request });
  if (!offer) throw interrupted();
  return here
    .receive(
      offer,
      piecesFrom(async () => (await say({})).batch),
    )
    .finally(() => say({ isLast: true }).catch(() => {}));
}

async function nextBatch(next: NextPiece): Promise<Batch> {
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

function piecesFrom(fetch: () => Promise<Batch | undefined>): NextPiece {
  let batch: Batch | undefined;
  return async () => {
    if (!batch?.pieces.length && !batch?.fault) batch = await fetch();
    if (batch?.fault && batch.pieces.length === 0) returned(batch.fault);
    return batch?.pieces.shift();
  };
}
