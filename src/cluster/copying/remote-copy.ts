import { newToken } from "../../core/ids.ts";
import type { CopyObserver, CopyRequest, CopyResult } from "../../device/copying.ts";
import { hostEnd, interrupted } from "../../runtime/runtime.ts";
import type { CopyAnswer, CopyTurn } from "../wire/host-api.ts";
import { nextBatch, piecesFrom } from "./turns.ts";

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
