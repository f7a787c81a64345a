interface Watchdog {
  startSigintWatchdog(): void;
  stopSigintWatchdog(): void;
  watchdogHasPendingSigint(): boolean;
}

const binding = <T>(name: string) => (process as unknown as { binding(name: string): T }).binding(name);

/** What Node's own REPL uses. While it is started, SIGINT ends a `breakOnSigint` script or is only noted. */
const watchdog = binding<Watchdog>("contextify");

export const wasSignalled = watchdog.watchdogHasPendingSigint;

export function forgetSignal(): void {
  watchdog.startSigintWatchdog();
  watchdog.stopSigintWatchdog();
}

/** An interrupt ends a child too, and code could go on past `execSync` before a thread has noted the signal. */
export function afterEachBlockingChild(check: () => void): void {
  const children = binding<{ spawn(options: unknown): unknown }>("spawn_sync");
  const { spawn } = children;
  children.spawn = (options) => {
    const result = spawn.call(children, options);
    check();
    return result;
  };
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
