import { setImmediate } from "node:timers/promises";
import { AwakeTimer } from "./awake.ts";

/** Resolves with the promise, or with undefined after `ms` awake, and leaves no timer behind. */
export function within<T>(ms: number, promise: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = new AwakeTimer(() => resolve(undefined), ms);
    promise.then(resolve, reject).finally(() => timer.clear());
  });
}

/**
 * Long file work uses synchronous calls, which are several times faster than the thread pool.
 * Awaiting the returned function between steps lets other calls be answered meanwhile.
 */
export function pacer(sliceMs = 4): () => Promise<void> | undefined {
  let sliceEnd = performance.now() + sliceMs;
  return () => {
    if (performance.now() < sliceEnd) return undefined;
    return setImmediate().then(() => {
      sliceEnd = performance.now() + sliceMs;
    });
  };
}

export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
}

export function deferred<T = void>(): Deferred<T> {
  let resolve: (value: T) => void = () => {};
  const promise = new Promise<T>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** Starts `load` on first use and shares its result. A failure is not remembered. */
export function lazy<T>(load: () => Promise<T>): () => Promise<T> {
  let loading: Promise<T> | undefined;
  return () => {
    loading ??= load().catch((error: unknown) => {
      loading = undefined;
      throw error;
    });
    return loading;
  };
}
