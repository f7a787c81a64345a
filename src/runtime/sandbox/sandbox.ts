import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { chmodSync, lstatSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { Refusal, unless } from "../../core/errors.ts";
import { shorten } from "../../core/text.ts";
import { deferred, within } from "../../core/timing.ts";
import type { SessionRecord } from "../../device/device.ts";
import { OUR_PREFIX } from "../../infra/files/folder.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { withReserve } from "../../infra/home/reserve.ts";
import {
  kill,
  killStrays,
  type ProcessStat,
  processTable,
  type SandboxTree,
  sandboxTree,
} from "../../infra/processes/processes.ts";
import { endsWithItsProcess, PRIVATE_HOME, SHARED_MEMORY } from "../../snapshots/temp-files.ts";
import type { GrantNotice } from "../../workers/protocol.ts";
import { makeInSession, type SessionFolder } from "../files/session-folder.ts";
import type { Granted } from "../grants/session-grants.ts";
import type { BackEnd } from "./back-ends/back-end.ts";
import { BACK_ENDS } from "./back-ends/registry.ts";
import { type Frame, FrameReader } from "./frames.ts";
import { helperCommand, type Target } from "./helpers.ts";
import { type FindSecrets, type LaunchPlan, planLaunch } from "./launch/launch-plan.ts";
import { LiveMounts } from "./live-mounts.ts";
import { layoutWith, type Mount } from "./mounts.ts";
import { hostsFileFor, Relay, type RelayEvents, type Route, routesFor } from "./relay.ts";
import { type Opening, wideningOf } from "./widening.ts";

const START_MS = 20_000;
const CLOSE_MS = 3000;
const SWEEP_MS = 1000;
const LONGEST_COMPLAINT = 1000;

export type Verb = "start" | "grant" | "request" | "interrupt" | "insist" | "kill";

/** A running sandbox, and the channel to its launcher. */
export class Sandbox {
  /** Resolves once none of its processes is left. */
  readonly closed: Promise<void>;
  /** A file that code was refused, and that a new sandbox would open. */
  refusedNewFile: string | undefined;
  private readonly child: ChildProcessWithoutNullStreams;
  private readonly tree: SandboxTree;
  private readonly ready = deferred<true>();
  private readonly target: Target;
  private readonly mounts: LiveMounts | undefined;
  private readonly refusedPorts = new Set<number>();
  private complaint = "";

  static async start(
    record: SessionRecord,
    granted: Granted,
    folder: SessionFolder,
    runtime: string,
    {
      onFrame,
      findSecrets,
      ...relayEvents
    }: RelayEvents & { onFrame(frame: Frame): void; findSecrets: FindSecrets },
  ): Promise<Sandbox> {
    const backEnd = BACK_ENDS[record.sandbox];
    const sweep = async () => (backEnd.hasOwnProcesses ? undefined : killStrays(record.sessionId));
    await sweep();
    makeInSession(folder.temp);
    withReserve(folder.home, () => makeInSession(folder.pieces));
    const plan = planLaunch(record, granted, folder, runtime, findSecrets);
    const routes = writeRoutes(granted, folder);
    await prepareTemp(folder.temp, plan.mountPoints);
    const treeOf = (root: number) => sandboxTree(root, record.sessionId);
    const launch = (how: LaunchPlan) =>
      new Sandbox(
        how,
        granted,
        new Relay(record, relayEvents),
        backEnd,
        folder,
        runtime,
        onFrame,
        sweep,
        treeOf,
      );
    let sandbox = launch(plan);
    if (plan.waiting && !(await sandbox.finishMounting(plan.waiting.mounts))) {
      await sandbox.kill();
      sandbox = launch({ ...plan, waiting: undefined });
    }
    if (await within(START_MS, Promise.race([sandbox.ready.promise, sandbox.closed]))) {
      await sandbox.relay.open(routes, sandbox.target);
      return sandbox;
    }
    await sandbox.kill();
    throw new Refusal(
      "worker_failure",
      `The sandbox (${record.sandbox}) did not start: ${sandbox.complaint.trim() || "it gave no reason"}`,
      `Run \`sessionwell doctor\`, and check that ${record.interpreter.path} still exists. The workdir is intact.`,
    );
  }

  private constructor(
    public plan: LaunchPlan,
    public granted: Granted,
    readonly relay: Relay,
    readonly backEnd: BackEnd,
    private readonly folder: SessionFolder,
    runtime: string,
    onFrame: (frame: Frame) => void,
    sweep: () => Promise<void>,
    treeOf: (root: number) => SandboxTree,
  ) {
    const [program = "", ...args] = (plan.waiting ?? plan).command;
    // In a process group of its own, so that code which signals its group cannot reach the supervisor.
    const stdio = Array(plan.waiting ? 4 : 3).fill("pipe");
    this.child = spawn(program, args, { cwd: folder.temp, env: plan.env, detached: true, stdio });
    this.target = {
      pythons: plan.trustedPythons,
      runtime,
      pids: () => this.processes().map(({ pid }) => pid),
    };
    this.mounts = backEnd.hasOwnFileSystem ? new LiveMounts(plan, this.target) : undefined;
    this.tree = treeOf(this.child.pid ?? -1);
    const complain = (text: unknown) => {
      this.complaint = shorten(this.complaint + text, LONGEST_COMPLAINT);
    };
    const frames = new FrameReader((frame) => {
      if (frame.kind !== "stdout" && frame.kind !== "stderr") processTable.noteChange();
      if (frame.kind === "ready") this.ready.resolve(true);
      else onFrame(frame);
    });
    this.child.stdout.on("data", (bytes: Buffer) => {
      if (!frames.feed(bytes)) void this.kill();
    });
    this.child.stderr.on("data", (bytes: Buffer) => complain(this.noteRefusedPorts(String(bytes))));
    this.child.on("error", complain);
    this.child.stdin.on("error", () => {});
    this.closed = new Promise((resolve) => this.child.on("close", resolve))
      .then(() => relay.close())
      .then(() => this.mounts?.close())
      .then(sweep);
    this.child.stdin.write(`${JSON.stringify(plan.config)}\n`);
  }

  get canChangeMounts(): boolean {
    return this.mounts !== undefined;
  }

  /** Changes what code sees while it runs. Gives the reason if it cannot, and the caller then takes a new sandbox. */
  async changeMounts(changes: Mount[]): Promise<string | undefined> {
    if (!this.mounts) return `${this.backEnd.title} cannot change what a running sandbox shows`;
    const next = layoutWith(this.plan, changes);
    const obstacle = await this.mounts.change(changes, next);
    if (!obstacle) this.plan = { ...this.plan, ...next };
    return obstacle;
  }

  /** Gives the running sandbox and its workers more. False means that this takes a new sandbox. */
  async widen(wanted: Opening): Promise<boolean> {
    const widening = wideningOf(this, wanted);
    if (!widening) return false;
    const { granted, plan, mounts, variables } = widening;
    const needsMounts = mounts.length > 0 || granted.grants.gpu !== this.granted.grants.gpu;
    if (needsMounts && (!this.mounts || this.plan.reach || wanted.plan.reach)) return false;
    if (!(await this.relay.open(writeRoutes(granted, this.folder), this.target))) return false;
    if (await this.mounts?.change(mounts, plan)) return false;
    const news: GrantNotice = { op: "grant", variables, hasNewMounts: mounts.length > 0 };
    this.send("grant", "-", JSON.stringify({ ...news, homeLinks: plan.config.homeLinks }));
    this.plan = plan;
    this.granted = granted;
    return true;
  }

  /** The wrapper writes a line once its own mounts are made, and starts the launcher when it gets one back. */
  private async finishMounting(mounts: Mount[]): Promise<boolean> {
    const gate = (this.child.stdio[3] as Duplex).on("error", () => {});
    const waits = new Promise<true>((resolve) => gate.on("data", () => resolve(true)));
    const isWaiting = await within(START_MS, Promise.race([waits, this.closed]));
    const isMounted = isWaiting === true && !(await this.changeMounts(mounts));
    gate.end(isMounted ? "\n" : "", () => gate.destroy());
    return isMounted;
  }

  /** The ports that code has tried in vain to listen on since the last call, as far as the wrapper tells. */
  takeRefusedPorts(): number[] {
    const ports = [...this.refusedPorts];
    this.refusedPorts.clear();
    return ports;
  }

  /** Gives the rest of what the wrapper said. */
  private noteRefusedPorts(said: string): string {
    return said.replace(/^refused port (\d{1,5})\n/gm, (_, port) => {
      this.refusedPorts.add(Number(port));
      return "";
    });
  }

  /** The command that runs the program after it outside the sandbox, but in its network. */
  get wayIntoNetwork(): string[] | undefined {
    return helperCommand("listen_inside.py", this.target)?.concat("[]");
  }

  send(verb: Verb, workerName: string, payload = ""): void {
    this.child.stdin.write(`${verb} ${workerName} ${payload}\n`);
  }

  processes(): ProcessStat[] {
    return this.tree.list();
  }

  /** Whether the last list of processes may lack one. */
  get isUnseen(): boolean {
    return !this.tree.isCurrent;
  }

  /** The launcher ends every process when its input ends. */
  async close(): Promise<void> {
    this.child.stdin.end();
    const hasClosed = this.closed.then(() => true);
    if (!(await within(CLOSE_MS, hasClosed))) await this.kill();
  }

  async kill(): Promise<void> {
    const isRunning = this.child.exitCode === null && this.child.signalCode === null;
    for (const { pid } of isRunning ? this.processes().slice(1).reverse() : []) kill(pid);
    // A wrapper that cleans up ends any process that the list missed, and removes their System V objects.
    if (isRunning && this.backEnd.cleansUpOnSigterm && this.child.kill("SIGTERM"))
      await within(SWEEP_MS, this.closed);
    this.child.kill("SIGKILL");
    this.child.stdout.destroy();
    this.child.stderr.destroy();
    await this.closed;
  }
}

/** The hosts file is written in place, since a running sandbox may have it mounted. */
function writeRoutes({ grants }: Granted, folder: SessionFolder): Route[] {
  const routes = routesFor(grants.net);
  if (routes.length > 0)
    withReserve(folder.home, () => writeFileSync(folder.hostsFile, hostsFileFor(routes)));
  return routes;
}

/** Temp files outlive a sandbox, since variables may name them. Only our own, and those in the way of a mount, go. */
async function prepareTemp(temp: string, mountPoints: string[]): Promise<void> {
  chmodSync(temp, 0o700);
  const shared = join(temp, SHARED_MEMORY);
  // The next sandbox mounts this folder, so a link in its place would open whatever it leads to.
  const isSharedAFolder = lstatSync(shared, { throwIfNoEntry: false })?.isDirectory();
  if (isSharedAFolder) chmodSync(shared, 0o700);
  const leftOver = [
    ...readdirSync(temp).filter(
      (name) =>
        name.startsWith(OUR_PREFIX) ||
        mountPoints.includes(name) ||
        (name === SHARED_MEMORY && !isSharedAFolder),
    ),
    ...(isSharedAFolder ? readdirSync(shared) : [])
      .filter(endsWithItsProcess)
      .map((name) => join(SHARED_MEMORY, name)),
  ];
  for (const name of leftOver) await removeTree(join(temp, name));
  for (const name of [PRIVATE_HOME, SHARED_MEMORY]) unless(["EEXIST"], () => mkdirSync(join(temp, name)));
}
