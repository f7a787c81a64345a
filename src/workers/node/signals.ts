interface Watchdog {
  startSigintWatchdog(): void;
  stopSigintWatchdog(): void;
  watchdogHasPendingSigint(): boolean;
}

/** What Node's own REPL uses. While it is started, SIGINT ends a `breakOnSigint` script or is only noted. */
const watchdog = (process as unknown as { binding(name: string): Watchdog }).binding("contextify");

export const wasSignalled = watchdog.watchdogHasPendingSigint;

export function forgetSignal(): void {
  watchdog.startSigintWatchdog();
  watchdog.stopSigintWatchdog();
}

export function holdSigint(): void {
  watchdog.startSigintWatchdog();
  // Node takes the signal over for the first listener that code adds, and makes it deadly after the last.
  const events: NodeJS.EventEmitter = process;
  for (const event of ["newListener", "removeListener"]) {
    for (const listener of events.listeners(event) as ((name: unknown) => void)[]) {
      events.off(event, listener).on(event, (name) => name === "SIGINT" || listener(name));
    }
  }
}
