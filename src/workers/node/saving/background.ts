/** Whether cells have left anything that may run code between runs. */
import { Server, Socket } from "node:net";
import { Worker } from "node:worker_threads";

/** What keeps a worker alive when no cell has left a timer, a socket or a request. */
const OUR_RESOURCES = /^(PipeWrap|Immediate)$/;
/** These make a timer or a watch that Node does not list, with no call of `unref`. */
const UNLISTED_OPTION = /\b(ref|persistent)["']?\s*:\s*false\b/;
const FIRST_PRUNING = 1000;

interface Unreferenced {
  isLive(): boolean;
  /** Node's name for it, if a cell's own code let it go. A library's housekeeping starts again by itself. */
  kind: string | undefined;
}

const activeResources = process.getActiveResourcesInfo;
const unreferenced = new Map<object, Unreferenced>();
let pruneAt = FIRST_PRUNING;
let hasUnlistedOption = false;

/** Node lists no timer, socket or thread once `unref` has been called on it, though its callbacks still run. */
export function watchUnreferenced(): void {
  const timer = setTimeout(() => {});
  clearTimeout(timer);
  watch<NodeJS.Timeout>(Object.getPrototypeOf(timer), (one) => !Reflect.get(one, "_destroyed"), "Timeout");
  watch(Server.prototype, (server) => server.listening, "TCPServerWrap");
  watch(Socket.prototype, (socket) => !socket.destroyed);
  watch(Worker.prototype, (thread) => thread.threadId !== -1);
}

/** For a socket or a thread of the worker's own, after its `unref`. */
export function disregard(resource: object): void {
  unreferenced.delete(resource);
}

export function noteCode(code: string): void {
  hasUnlistedOption ||= UNLISTED_OPTION.test(code);
}

export function goesOn(): boolean {
  prune();
  return (
    hasUnlistedOption || unreferenced.size > 0 || activeResources().some((kind) => !OUR_RESOURCES.test(kind))
  );
}

/** Node's names for what is running, with the timers and servers on which cells have called `unref`. */
export function runningKinds(): string[] {
  prune();
  return [
    ...process.getActiveResourcesInfo(),
    ...[...unreferenced.values()].flatMap(({ kind }) => kind ?? []),
  ];
}

function watch<T extends { unref(): unknown }>(
  prototype: T,
  isLive: (resource: T) => boolean,
  kind?: string,
): void {
  const original = prototype.unref;
  prototype.unref = function unref(this: T) {
    if (unreferenced.size >= pruneAt) prune();
    unreferenced.set(this, {
      isLive: () => isLive(this),
      kind: kind && isCalledByCell(unref) ? kind : undefined,
    });
    return original.call(this);
  };
}

function isCalledByCell(callee: () => unknown): boolean {
  const trace: { stack?: unknown } = {};
  Error.captureStackTrace(trace, callee);
  return String(trace.stack).split("\n")[1]?.includes("<cell ") === true;
}

function prune(): void {
  for (const [resource, { isLive }] of unreferenced) if (!isLive()) unreferenced.delete(resource);
  pruneAt = FIRST_PRUNING + 2 * unreferenced.size;
}
