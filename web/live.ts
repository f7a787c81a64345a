import { useEffect, useState } from "preact/hooks";
import type { Failure } from "./api.ts";

export const SECOND = 1000;
export const RETRY_MS = 2 * SECOND;
const WAKE = "sessionwell-changed";
// A tab in the background still keeps the count in its title true.
const HIDDEN_MS = 15 * SECOND;

export interface Live<T> {
  data?: T | undefined;
  failure?: Failure | undefined;
}

export function refreshAll(): void {
  document.dispatchEvent(new Event(WAKE));
}

/**
 * Loads again `everyMs` after each answer, and at once when `inputs` change or the person has acted. Polling also
 * sees what other servers and the agents do. The last answer stays until the next.
 */
export function useLive<T>(
  load: () => Promise<T>,
  everyMs: number | ((data: T | undefined) => number),
  inputs: unknown[] = [],
): Live<T> {
  const [state, setState] = useState<Live<T>>({});
  useEffect(() => {
    let [timer, latest] = [0, 0];
    async function again(): Promise<void> {
      const turn = ++latest;
      clearTimeout(timer);
      const next: Live<T> = await load().then(
        (data) => ({ data }),
        (failure: Failure) => ({ failure }),
      );
      if (turn !== latest) return;
      setState(({ data }) => (next.failure?.kind === "not_found" ? next : { data, ...next }));
      const usual = typeof everyMs === "number" ? everyMs : everyMs(next.data);
      const ms = next.failure?.kind === "offline" ? Math.min(usual, RETRY_MS) : usual;
      if (Number.isFinite(ms))
        timer = window.setTimeout(again, document.hidden ? Math.max(ms, HIDDEN_MS) : ms);
    }
    const watching = new AbortController();
    for (const event of [WAKE, "visibilitychange"]) document.addEventListener(event, again, watching);
    void again();
    return () => {
      latest++;
      clearTimeout(timer);
      watching.abort();
    };
  }, inputs);
  return state;
}

/** A value once it has stopped changing, as when someone pauses in typing. */
export function useSettled<T>(value: T): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), SECOND / 5);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
