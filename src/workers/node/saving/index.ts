/** Answers the supervisor's `save` and `load`. Import it before any cell runs, to note Node's first state. */
import { DISK_FULL, errnoOf, messageOf } from "../../../core/errors.ts";
import type { LoadRequest, SaveRequest, TransferReply } from "../../protocol.ts";
import { bare } from "../variables/bare.ts";
import { variableNamed } from "../variables/shadows.ts";
import { LAST_RESULT } from "../variables/variables.ts";
import { Reader, Writer } from "./container.ts";
import {
  Abandoned,
  type Encoded,
  isFatal,
  Refused,
  reasonForLoading,
  type Skipped,
  Unreadable,
} from "./format.ts";
import { Functions } from "./functions.ts";
import { Internals } from "./internals.ts";
import { Loader } from "./loader.ts";
import { ModuleLoading } from "./module-loading.ts";
import { ModuleSaving } from "./module-saving.ts";
import { Planner } from "./planner.ts";
import { Saver } from "./saver.ts";
import type { Scope } from "./scope.ts";
import { mover, readSurroundings, restoreSurroundings, valueMover, workInProgress } from "./surroundings.ts";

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
  const functions = new Functions(scope.compiled(), internals);
  const modules = new ModuleSaving(scope, internals, functions, poll);
  return modules.unpatched(() => {
    const saver = new Saver(new Planner(scope, functions, internals, writer), internals, writer, poll);
    const { variables, skipped } = saveVariables(scope, request, saver);
    const state = modules.save(saver, request.skip ?? {});
    const surroundings = readSurroundings(scope.workdir);
    writer.finish(bare({ variables, rows: saver.pieces, surroundings, modules: state }));
    return report(
      variables.map(([name]) => name),
      skipped,
      modules.skipped,
    );
  });
}

function saveVariables(scope: Scope, request: SaveRequest, saver: Saver) {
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
      if (isFatal(error)) throw error;
      skipped.set(name, error instanceof Refused ? error.message : `saving it failed: ${messageOf(error)}`);
    }
  }
  const kept = names.filter((name) => saved.has(name));
  return { variables: kept.map((name): [string, Encoded] => [name, saved.get(name) as Encoded]), skipped };
}

export async function load(
  scope: Scope,
  request: LoadRequest,
  path: string,
  tellStep: (name: string) => void,
): Promise<TransferReply> {
  const internals = new Internals();
  try {
    tellStep("");
    return await read(scope, request, path, internals, tellStep);
  } catch (error) {
    const detail = messageOf(error);
    return {
      failure: "unreadable",
      detail: error instanceof Unreadable ? detail : `the file of saved variables cannot be read: ${detail}`,
    };
  } finally {
    internals.close();
  }
}

async function read(
  scope: Scope,
  request: LoadRequest,
  path: string,
  internals: Internals,
  tellStep: (name: string) => void,
): Promise<TransferReply> {
  let step = "";
  const onProgress = () => tellStep(step);
  const reader = new Reader(path, onProgress);
  const index = reader.index();
  const moved = mover(index.surroundings, scope.workdir);
  const loader = new Loader(
    scope,
    reader,
    internals,
    index.rows,
    moved,
    valueMover(index.surroundings, scope.workdir),
    onProgress,
  );
  const skip = new Map(Object.entries(request.skip ?? {}));
  const take = (name: string, work: () => Promise<unknown>) => {
    step = name;
    onProgress();
    if (skip.has(name)) throw new Refused(skip.get(name));
    return work();
  };
  scope.baseline.start();
  const skipped = new Map(restoreSurroundings(index.surroundings, moved));
  const modules = index.modules && new ModuleLoading(scope, loader, index.modules, moved, take);
  await modules?.make();
  const loaded = new Map<string, unknown>();
  for (const [name, value] of index.variables) {
    try {
      await take(name, () => loader.make(value));
      loaded.set(name, loader.decode(value));
    } catch (error) {
      skipped.set(name, reasonForLoading(error));
    }
  }
  step = "";
  onProgress();
  loader.fill();
  for (const [name, value] of loaded) scope.define(name, value);
  modules?.apply(internals);
  // Later runs are not to be blamed for what is changed by now.
  if (index.modules?.changes.length)
    new ModuleSaving(scope, internals, new Functions(scope.compiled(), internals)).blameRuns();
  return report([...loaded.keys()], skipped, modules?.skipped ?? []);
}

function report(variables: string[], skipped: Map<string, string>, modules: Skipped[]): TransferReply {
  skipped.delete(LAST_RESULT);
  const named = new Map([...skipped].map(([name, reason]): [string, Skipped] => [name, { name, reason }]));
  for (const each of modules.toReversed()) named.set(each.name, each);
  return { variables, skipped: [...named.values()] };
}
