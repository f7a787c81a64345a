import { mkdirSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { AwakeTimer } from "../../core/awake.ts";
import { unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { MB, sentences } from "../../core/text.ts";
import { within } from "../../core/timing.ts";
import type { RunOutcome, SessionRecord } from "../../device/device.ts";
import { measureTrees, removeTree } from "../../infra/files/trees.ts";
import { WORKERS } from "../../workers/descriptors.ts";
import { makeInSession, type SessionFolder } from "../files/session-folder.ts";
import type { OutputStore } from "../output/output-store.ts";
import { stageNpm } from "../packages/npm.ts";
import { PythonInstall } from "../packages/python.ts";
import type { InstallOrder } from "../packages/staging.ts";
import { type Staged, Staging } from "../packages/staging.ts";
import type { View } from "../view/view.ts";
import type { ActiveRun } from "./active-run.ts";
import type { DiskMeter } from "./disk-meter.ts";
import { timeStop } from "./stops.ts";
import type { Workers } from "./workers.ts";

const MEASURE_EVERY_MS = 1000;
const SLICE_MS = 5;
const WORKER_WAIT_MS = 2000;
// The staging folder holds archives and index pages beside what is unpacked from them.
const STAGING_FACTOR = 2;
const STAGING_SLACK = 64 * MB;

/** Carries out a run that installs a package: fetches it outside the sandbox, then moves it in. */
export class Installer {
  constructor(
    private readonly session: SessionRecord,
    private readonly folder: SessionFolder,
    private readonly runtime: string,
    private readonly workers: Workers,
    private readonly output: OutputStore,
    private readonly disk: DiskMeter,
  ) {}

  async install(run: ActiveRun, order: InstallOrder, view: View | undefined): Promise<RunOutcome> {
    const { limits } = this.session;
    const ended = new AbortController();
    const root = join(this.folder.path, "staging");
    run.enter({ interrupt: () => ended.abort() });
    const deadline = new AwakeTimer(
      () => run.stop(timeStop(run.timeoutSeconds, limits)),
      run.timeoutSeconds * 1000,
    );
    try {
      await removeTree(root);
      // The folder gets a new name, since the installer of a supervisor that was killed may still be writing.
      const staging = new Staging(join(root, newToken()), order.env, ended.signal, (stream, line) =>
        this.output.receive(stream, Buffer.from(`${line}\n`)),
      );
      makeInSession(root);
      mkdirSync(staging.path, { mode: 0o700 });
      const room = Math.max(0, this.disk.limit.bytes - (await this.disk.measure()));
      this.watchSize(run, root, room, ended.signal).catch(() => {});
      const staged = await this.stage(order, staging);
      if ((await measureTrees(staged.folders, SLICE_MS)) > room) run.stop(this.disk.limit.stop);
      // A folder that packages go into may still be a link to the project's.
      await view?.makePrivate(staged.destinations);
      ended.signal.throwIfAborted();
      run.leave();
      staged.place();
      await this.disk.catchUp();
      await this.disk.measure();
      const note = sentences(...staged.notes, await this.noteOnLoaded(order, staged));
      const duration_ms = Math.round(run.elapsedMs);
      return {
        verdict: "OK",
        exit_code: 0,
        duration_ms,
        installed: staged.installed,
        note,
      };
    } catch (error) {
      const stop = run.leave();
      if (!stop) throw error;
      this.output.addNote(`Nothing was installed: it ended after ${stop.occasion}.`);
      return {
        verdict: stop.verdict,
        exit_code: 1,
        duration_ms: Math.round(run.elapsedMs),
        blocked: stop.blocked,
      };
    } finally {
      deadline.clear();
      ended.abort();
      await removeTree(root);
      // An installer can make the session's folder again, just after a stop has moved it away.
      unless(["ENOTEMPTY", "EEXIST", "ENOENT"], () => rmdirSync(this.folder.path));
    }
  }

  private stage(order: InstallOrder, staging: Staging): Promise<Staged> {
    const { workdir } = this.folder;
    return order.installer === "npm"
      ? stageNpm(order, staging, workdir, this.session.hasView ? this.session.project : null)
      : new PythonInstall(order, staging, this.session.interpreter, workdir, this.runtime).stage();
  }

  private async watchSize(run: ActiveRun, root: string, room: number, signal: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(MEASURE_EVERY_MS, undefined, { signal });
      const isOver = (await measureTrees([root], SLICE_MS)) > STAGING_FACTOR * room + STAGING_SLACK;
      if (isOver && !signal.aborted) run.stop(this.disk.limit.stop);
    }
  }

  private async noteOnLoaded({ language }: InstallOrder, { installed, modules }: Staged): Promise<string> {
    const worker = this.workers.find(language);
    const replaced = installed.filter((one) => one.replaced).map(({ name }) => name);
    if (!worker || replaced.length === 0) return "";
    const answer = WORKERS[language].operations.includes("imported")
      ? await within(WORKER_WAIT_MS, worker.ask({ op: "imported", modules }))
      : undefined;
    const imported = answer?.reply?.imported;
    const remedy =
      "the old version stays in use until execute_code with restart=true, which drops the variables.";
    if (!Array.isArray(imported)) return `If ${replaced.join(", ")} is imported already, ${remedy}`;
    const names = modules.filter((name) => imported.includes(name));
    return names.length > 0 ? `${names.join(", ")} is imported already, so ${remedy}` : "";
  }
}
