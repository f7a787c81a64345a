/** The Node worker: answers one JSON request a line, for as long as the session lives. */

import { join } from "node:path";
import { type Cell, Cells } from "./cells.ts";
import { Channel, nextTurn, type Request } from "./channel.ts";
import { describeFailure, limitBehind } from "./failures.ts";
import { installGlobals } from "./globals.ts";
import { Interrupts } from "./interrupts.ts";
import { Modules } from "./modules.ts";
import { type Ending, type Run, Stopped } from "./run.ts";
import { load, save } from "./saving/index.ts";
import { Streams, warn } from "./streams.ts";
import type { Scope } from "./variables/scope.ts";
import { Variables } from "./variables/variables.ts";

interface RunRequest extends Cell, Request {
  stdin?: string;
  /** No later result could carry what timers and promises print. */
  isLast?: boolean;
  canInstall?: boolean;
}

type TransferRequest = Request & { file: string } & Parameters<typeof save>[1] & Parameters<typeof load>[1];

class Worker {
  private readonly workdir = process.cwd();
  private readonly temp = process.env.TMPDIR ?? this.workdir;
  private readonly streams = new Streams(this.temp);
  private readonly channel: Channel = new Channel(() => this.interrupts.interrupt());
  private readonly interrupts = new Interrupts(this.channel);
  private readonly modules = new Modules(this.workdir);
  private readonly hooks = installGlobals(this.modules, this.interrupts);
  private readonly variables = new Variables();
  private readonly cells = new Cells(this.modules, this.variables, this.interrupts, this.hooks);
  private isLastRun = false;
  private canInstall = false;

  async serve(): Promise<void> {
    process.on("uncaughtException", (error) => this.reportStray("Uncaught exception in a callback", error));
    process.on("unhandledRejection", (error) => this.reportStray("Unhandled promise rejection", error));
    process.exit = (code) => this.exit(code);
    for (;;) {
      const request = await this.channel.next();
      const reply = await this.answer(request);
      if (reply) this.channel.tell(request, reply);
    }
  }

  private answer(request: Request): Promise<object> | object | undefined {
    switch (request.op) {
      case "run":
        return this.run(request as RunRequest);
      case "describe":
        return this.describe();
      case "save":
      case "load":
        return this.transfer(request as TransferRequest);
      default:
        return undefined;
    }
  }

  private async run(request: RunRequest): Promise<object> {
    const run = this.interrupts.begin();
    this.isLastRun = request.isLast === true;
    this.canInstall = request.canInstall === true;
    const outcome = await Promise.race([this.attempt(request, run), run.stopped.promise]);
    // Lets `finally` blocks run, and rejections be found unhandled.
    await nextTurn();
    this.interrupts.run = undefined;
    const exitCode = outcome?.exitCode || exitCodeOf(process.exitCode);
    process.exitCode = undefined;
    return { ...(run.ending ?? { ...outcome, exitCode }), staleModules: await this.modules.stale.paths() };
  }

  private async attempt(request: RunRequest, run: Run): Promise<Ending & { result?: string }> {
    try {
      this.streams.begin(request.stdin);
      const result = await this.cells.run(request, run);
      if (request.isLast) await this.channel.untilNothingElseWaits();
      return { exitCode: 0, result };
    } catch (error) {
      if (!run.ending) warn(describeFailure(error, this.canInstall));
      return { exitCode: 1, limit: limitBehind(error) };
    }
  }

  private async transfer(request: TransferRequest): Promise<object> {
    const scope: Scope = {
      workdir: this.workdir,
      names: () => this.variables.names(),
      define: (name, value) => this.variables.define(name, value),
      modules: () => this.modules.list(),
      load: (module) => this.modules.load(module),
      evaluate: (source) => this.cells.evaluate(source),
      compiled: () => this.cells.compiled(),
      isWanted: () => this.channel.poll(),
    };
    const path = join(this.temp, request.file);
    try {
      if (request.op === "save") return await save(scope, request, path);
      return await load(scope, request, path, (step) => this.channel.tell(request, { step }));
    } catch (error) {
      return Stopped.is(error) ? { failure: "abandoned" } : { failure: "failed", detail: String(error) };
    }
  }

  private describe(): object {
    const modules = this.modules.list().filter(({ specifier }) => !specifier.endsWith(".json"));
    const values = modules.flatMap(({ how, specifier, value }) =>
      how === "import" && !/^[./]/.test(specifier) ? [value, Object(value).default] : [value],
    );
    return this.variables.describe(new Set(values));
  }

  /** It may come from any earlier cell, so it fails a run only where there was no other. */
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

function exitCodeOf(code: unknown): number {
  return Number(code) & 255;
}

void new Worker().serve();
