/** Answers the supervisor's `save` and `load`. Import it before any cell runs, to note Node's first state. */
import { DISK_FULL, errnoOf, messageOf } from "../../../core/errors.ts";
import type { LoadRequest, SaveRequest, TransferReply } from "../../protocol.ts";
import type { Scope } from "../variables/scope.ts";
import { variableNamed } from "../variables/shadows.ts";
import { LAST_RESULT } from "../variables/variables.ts";
import { Reader, Writer } from "./container.ts";
import { Abandoned, type Encoded, Refused, Unreadable } from "./format.ts";
import { Internals } from "./internals.ts";
import { Loader } from "./loader.ts";
import { Saver } from "./saver.ts";
import { readSurroundings, restoreSurroundings, workInProgress } from "./surroundings.ts";

/** Node cannot fork, so this gives way as soon as another request arrives. */
export function save(scope: Scope, request: SaveRequest, path: string): TransferReply {
  const internals = new Internals();
  try {
    return write(scope, request, path, internals);
  } catch (error) {
    if (error instanceof Abandoned) return { failure: "abandoned" };
    const isFull = DISK_FULL.includes(errnoOf(error) ?? "");
    return { failure: isFull ? "disk_full" : "failed", detail: messageOf(error) };
  } finally {
    internals.close();
  }
}

function write(scope: Scope, request: SaveRequest, path: string, internals: Internals): TransferReply {
  const poll = () => {
    if (scope.isWanted()) throw new Abandoned();
  };
  const writer = new Writer(path, request.earlier, request.mostBytes ?? Number.POSITIVE_INFINITY, poll);
  const saver = new Saver(scope, internals, writer, poll);
  const skipped = new Map([...Object.entries(request.skip ?? {}), ...workInProgress()]);
  const saved = new Map<string, Encoded>();
  const names = scope.names();
  const variables = names.map((name) => ({ name, ...variableNamed(name) }));
  // Classes go first, so that their methods are known as theirs. The last result may not crowd out a variable.
  const rank = ({ name, value }: { name: string; value?: unknown }) =>
    name === LAST_RESULT ? 2 : Number(!saver.planner.functions.isClass(value));
  for (const { name, value, get, set } of variables.sort((one, other) => rank(one) - rank(other))) {
    try {
      if (get || set) throw new Refused("it is a getter or setter on globalThis");
      if (!skipped.has(name)) saved.set(name, saver.save(value));
    } catch (error) {
      if (error instanceof Abandoned || (error instanceof Error && "syscall" in error)) throw error;
      skipped.set(name, error instanceof Refused ? error.message : `saving it failed: ${messageOf(error)}`);
    }
  }
  const kept = names.filter((name) => saved.has(name));
  writer.finish({
    variables: kept.map((name) => [name, saved.get(name) as Encoded]),
    rows: saver.pieces,
    surroundings: readSurroundings(scope.workdir),
  });
  return report(kept, skipped);
}

export async function load(
  scope: Scope,
  request: LoadRequest,
  path: string,
  tellStep: (name: string) => void,
): Promise<TransferReply> {
  try {
    tellStep("");
    return await read(scope, request, path, tellStep);
  } catch (error) {
    const detail = messageOf(error);
    return {
      failure: "unreadable",
      detail: error instanceof Unreadable ? detail : `the file of saved variables cannot be read: ${detail}`,
    };
  }
}

async function read(
  scope: Scope,
  request: LoadRequest,
  path: string,
  tellStep: (name: string) => void,
): Promise<TransferReply> {
  let step = "";
  const onProgress = () => tellStep(step);
  const reader = new Reader(path, onProgress);
  const index = reader.index();
  const loader = new Loader(scope, reader, index.rows, onProgress);
  const skip = new Map(Object.entries(request.skip ?? {}));
  const skipped = new Map(restoreSurroundings(index.surroundings, scope.workdir));
  const loaded = new Map<string, unknown>();
  for (const [name, value] of index.variables) {
    step = name;
    onProgress();
    try {
      if (skip.has(name)) throw new Refused(skip.get(name));
      await loader.make(value);
      loaded.set(name, loader.decode(value));
    } catch (error) {
      skipped.set(
        name,
        error instanceof Refused ? error.message : `loading it failed: ${messageOf(error).split("\n")[0]}`,
      );
    }
  }
  step = "";
  loader.fill();
  for (const [name, value] of loaded) scope.define(name, value);
  return report([...loaded.keys()], skipped);
}

function report(variables: string[], skipped: Map<string, string>): TransferReply {
  skipped.delete(LAST_RESULT);
  return { variables, skipped: [...skipped].map(([name, reason]) => ({ name, reason })) };
}
