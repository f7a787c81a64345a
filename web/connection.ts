import { useEffect, useRef } from "preact/hooks";
import { type Failure, notAnswering, PATIENCE_MS } from "./api.ts";
import { refreshAll, SECOND, useLive } from "./live.ts";

/** A tool may rightly take long, so a frozen server is told by a request that needs no work. */
async function ping(): Promise<void> {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  await fetch("icon.svg", { method: "HEAD", cache: "no-store", signal }).catch(() => {
    throw notAnswering();
  });
}

/** Why the server is not answering, if it is not. Once it is back, everything loads again. */
export function useOutage(ofACall: Failure | undefined): Failure | undefined {
  const { failure: ofThePing } = useLive(ping, 2 * SECOND);
  const wasSilent = useRef(false);
  useEffect(() => {
    if (wasSilent.current && !ofThePing) refreshAll();
    wasSilent.current = ofThePing !== undefined;
  }, [ofThePing]);
  return ofThePing ?? (ofACall?.kind === "offline" ? ofACall : undefined);
}
