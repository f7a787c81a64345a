/** The Node worker: answers one JSON request a line, for as long as the session lives. */

import { dirname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { CellRequest, DescribeReply, Numbered, TransferReply } from "../protocol.ts";
import { Cells } from "./cells.ts";
import { Channel, nextTurn } from "./channel.ts";
import { describeFailure, errorLine, limitBehind } from "./failures.ts";
import { DUE, HOOKS } from "./guards.ts";
import { Interrupts } from "./interrupts.ts";
import { MemoryWatch } from "./memory.ts";
import { Modules } from "./modules.ts";
import { type Ending, type Run, Stopped } from "./run.ts";
import { goesOn, noteCode, watchUnreferenced } from "./saving/background.ts";
import { Blame } from "./saving/blame.ts";
import { load, save } from "./saving/index.ts";
import type { Scope } from "./saving/scope.ts";
import { takeGrant } from "./saving/surroundings.ts";
import { Streams, warn } from "./streams.ts";
import { Variables } from "./variables/variables.ts";

const RESERVED_FOR_CODE = Number(process.argv[2]);

class Worker {
  private readonly workdir = process.cwd();
  private readonly temp = process.env.TMPDIR ?? this.workdir;
  private readonly streams = new Streams(this.temp);
  private readonly channel: Channel = new Channel(() => this.interrupts.interrupt());
  private readonly interrupts = new Interrupts(this.channel, new MemoryWatch(RESERVED_FOR_CODE));
  private readonly modules: Modules = new Modules(this.workdir, () => this.variables.names());
  private readonly blame = new Blame();
  private readonly hooks = installGlobals(this.modules, this.interrupts);
  private readonly variables: Variables = new Variables();
  private readonly cells = new Cells(this.modules, this.variables, this.interrupts, this.hooks);
  private isLastRun = false;
  private canInstall = false;

  async serve(): Promise<void> {
    process.on("uncaughtException", (error) => this.reportStray("Uncaught exception in a callback", error));
    process.on("unhandledRejection", (error) => this.reportStray("Unhandled promise rejection", error));
    process.exit = (code) => this.exit(code);
    const { channel } = this;
    for (;;) {
      const request = await channel.next();
      this.interrupts.wakeTicker();
      if (request.op === "run") await this.run(request);
      else if (request.op === "grant") takeGrant(request);
      else if (request.op === "describe") channel.tell(request, this.describe());
      else if (request.op === "save" || request.op === "load")
        channel.tell(request, await this.transfer(request));
      // A checkpoint follows the last run, so runs need not pay for this.
      if (request.op !== "run") this.interrupts.restTicker();
    }
  }

  private async run(request: Numbered<"run">): Promise<void> {
    const run = this.interrupts.begin();
    this.isLastRun = request.isLast;
    this.canInstall = request.canInstall;
    const outcome = await Promise.race([this.attempt(request, run), run.stopped.promise]);
    // One turn of the event loop lets `finally` blocks run, and lets Node find unhandled rejections.
    await nextTurn();
    this.interrupts.run = undefined;
    const exitCode = outcome?.exitCode || exitCodeOf(process.exitCode);
    process.exitCode = undefined;
    const effects = { changes: this.variables.takeNewNames() };
    const ending = run.ending ?? { exitCode, limit: outcome?.limit };
    const text = run.ending ? undefined : outcome?.result;
    this.channel.tell(
      request,
      {
        ...ending,
        staleModules: await this.modules.stale.paths(this.modules.baseline.outdatedFiles),
        effects,
      },
      text === undefined ? undefined : { output: "result", data: { "text/plain": text } },
    );
  }

  private async attempt(request: CellRequest, run: Run): Promise<Ending & { result?: string }> {
    try {
      this.streams.begin(request.stdin);
      this.blame.noteRun(request.cell, request.code);
      noteCode(request.code);
      this.modules.expect(request.code);
      const result = await this.cells.run(request, run);
      if (request.isLast) await this.channel.untilNothingElseWaits();
      return { exitCode: 0, result };
    } catch (error) {
      if (!run.ending) this.channel.show(errorLine(error, this.canInstall));
      return { exitCode: 1, limit: limitBehind(error) };
    }
  }

  private async transfer(request: Numbered<"save" | "load">): Promise<TransferReply> {
    const scope: Scope = {
      workdir: this.workdir,
      names: () => this.variables.names(),
      define: (name, value) => this.variables.define(name, value),
      baseline: this.modules.baseline,
      blame: this.blame,
      sources: () =>
        this.modules.stale
          .list(this.modules.baseline.outdatedFiles)
          .map((source) => ({ ...source, name: scope.nameOf(source.path) })),
      nameOf: (path) => this.modules.ownerOf(path).name,
      load: (module) => this.modules.load(module),
      evaluate: (source, within) => this.cells.evaluate(source, within),
      compiled: () => this.cells.compiled(),
      isWanted: () => this.channel.poll(),
    };
    const path = resolve(this.temp, request.file);
    try {
      if (request.op === "save") return await save(scope, request, path);
      const loaded = await load(scope, request, path, (step) => this.channel.tell(request, { step }));
      this.variables.takeNewNames();
      return loaded;
    } catch (error) {
      return Stopped.is(error) ? { failure: "abandoned" } : { failure: "failed", detail: String(error) };
    }
  }

  private describe(): DescribeReply {
    const modules = this.modules.list().filter(({ specifier }) => !specifier.endsWith(".json"));
    const values = modules.flatMap(({ how, specifier, value }) =>
      how === "import" && !/^[./]/.test(specifier) ? [value, Object(value).default] : [value],
    );
    return { ...this.variables.describe(new Set(values)), goesOn: goesOn() };
  }

  /** A stray error may come from any earlier cell, so it fails a run only in a session that has no other. */
  private reportStray(kind: string, error: unknown): void {
    if (Stopped.is(error)) return;
    warn(`${kind}:\n${describeFailure(error, this.canInstall)}`);
    if (this.isLastRun) this.interrupts.run?.stop(new Stopped(kind), { exitCode: 1 });
  }

  private exit(code: unknown): never {
    const { run } = this.interrupts;
    const exitCode = exitCodeOf(code ?? process.exitCode);
    const why = new Stopped(
      `process.exit(${exitCode}) ended the ${run ? "cell" : "callback"}. Variables are kept.`,
    );
    if (!run?.ending && !this.isLastRun) warn(why.message);
    run?.stop(why, { exitCode });
    throw why;
  }
}

/** Gives cells what a script has besides Node's globals, and returns what rewritten code calls. */
function installGlobals(modules: Modules, interrupts: Interrupts): { call?: () => unknown } {
  const { filename, module, require } = modules;
  const folder = dirname(filename);
  const ofScript = { require, module, exports: module.exports, __filename: filename, __dirname: folder };
  for (const [name, value] of Object.entries(ofScript))
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  const hooks = {
    call: undefined,
    poll: () => interrupts.poll(),
    meta: { url: pathToFileURL(filename).href, filename, dirname: folder, main: true },
  };
  Object.defineProperty(hooks, "run", { get: () => interrupts.run });
  Object.defineProperty(globalThis, HOOKS, { value: hooks });
  Object.defineProperty(globalThis, DUE, { value: interrupts.due });
  process.argv = [process.execPath, filename];
  // Children and threads would inherit the worker's flags.
  process.execArgv = [];
  return hooks;
}

function exitCodeOf(code: unknown): number {
  return Number(code) & 255;
}

watchUnreferenced();
void new Worker().serve();
