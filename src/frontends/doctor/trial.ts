/** A real server with a temporary user, home and project, so that `doctor` touches nothing of the person's. */
import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { build, bundled } from "../../core/build.ts";
import { messageOf, Refusal, type RefusalCode } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { Supplied } from "../../core/supplied.ts";
import { sentences, shorten } from "../../core/text.ts";
import type { Result, Returned } from "../../core/tool.ts";
import type { runResult, started } from "../../features/sessions/shapes.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { LocalSessions } from "../../runtime/local/local-sessions.ts";
import { REPORT_IT } from "./finding.ts";

export const CANARY_VARIABLE = "DOCTOR_CANARY";
export const DISK_MB = 8;
const RUN_SECONDS = 30;
const LONGEST_ERROR = 600;
const SIGNALS = { SIGHUP: 129, SIGINT: 130, SIGTERM: 143 };

export type Session = Returned<typeof started>;
export type Run = Returned<typeof runResult>;

export class Trial {
  readonly root = realpathSync(mkdtempSync(join(tmpdir(), "sw-doctor-")));
  /** The text that code must not get hold of. It is in the server's environment too. */
  readonly canary = newToken();
  /** A Python that may run outside the sandbox. */
  python = "";
  serverPid = 0;
  /** Run as the trial ends, also on Ctrl-C. */
  readonly endings: (() => unknown)[] = [];
  private readonly client = new Client({ name: "sessionwell-doctor", version: build.version });
  readonly sessions: LocalSessions;
  private ending: Promise<void> | undefined;

  static async during<T>(settings: Settings, work: (trial: Trial) => Promise<T>): Promise<T> {
    const trial = new Trial(settings);
    const onSignal = (signal: keyof typeof SIGNALS) =>
      void trial.end().finally(() => process.exit(SIGNALS[signal]));
    for (const signal in SIGNALS) process.on(signal, onSignal);
    try {
      return await work(trial);
    } finally {
      await trial.end();
      for (const signal in SIGNALS) process.off(signal, onSignal);
    }
  }

  private constructor(settings: Settings) {
    this.sessions = new LocalSessions({ ...settings, home: this.at("state"), namedHome: this.at("state") });
  }

  at(path: string): string {
    return join(this.root, path);
  }

  write(path: string, content: string): string {
    mkdirSync(dirname(this.at(path)), { recursive: true });
    writeFileSync(this.at(path), content);
    return this.at(path);
  }

  async startServer(): Promise<void> {
    for (const folder of ["state", "user", "project"])
      mkdirSync(this.at(folder), { recursive: true, mode: 0o700 });
    const sandbox = await this.sessions.sandbox();
    // This server has another project, and would take the programs of the person's project for the person's own.
    this.python = await this.sessions.python.ownPython();
    const transport = new StdioClientTransport({
      command: process.execPath,
      args: [bundled("main.js"), "mcp"],
      cwd: this.root,
      stderr: "pipe",
      env: {
        PATH: new Supplied().ownPath().join(":"),
        HOME: this.at("user"),
        CLAUDE_CONFIG_DIR: this.at("project/agent"),
        SESSIONWELL_HOME: this.at("state"),
        SESSIONWELL_PROJECT: this.at("project"),
        SESSIONWELL_PYTHON: this.python,
        SESSIONWELL_SANDBOX: sandbox,
        SESSIONWELL_DISK_MB: String(DISK_MB),
        [CANARY_VARIABLE]: this.canary,
      },
    });
    let said = "";
    transport.stderr?.on("data", (bytes) => {
      said += bytes;
    });
    await this.client.connect(transport).catch((error: unknown) => {
      throw failure(`The server did not start: ${said.trim() || messageOf(error)}`);
    });
    this.serverPid = transport.pid ?? 0;
  }

  /** Calls a tool as an agent does. A refusal is thrown. */
  async call<T = Result>(name: string, input: Result = {}): Promise<T> {
    const { structuredContent, isError } = await this.client.callTool({ name, arguments: input });
    const result = structuredContent as Result;
    if (isError) throw new Refusal(result.code as RefusalCode, String(result.error), String(result.remedy));
    return result as T;
  }

  run({ session_id }: Session, code: string, more: Result = {}): Promise<Run> {
    return this.call<Run>("execute_code", { session_id, code, timeout: RUN_SECONDS, ...more });
  }

  /** What the code prints. A run that fails is thrown. */
  async print(session: Session, code: string, language = "python3"): Promise<string> {
    const run = await this.run(session, code, { language });
    if (run.verdict !== "OK") throw failure(describeRun(run));
    return run.stdout.trim();
  }

  /** The sessions are removed from here, since the server may be what has failed. */
  private end(): Promise<void> {
    this.ending ??= (async () => {
      await this.client.close();
      for (const end of this.endings) await end();
      for (const sessionId of this.sessions.ids()) await this.sessions.remove(sessionId);
      await this.sessions.emptyTrash();
      await removeTree(this.root);
    })();
    return this.ending;
  }
}

export function failure(message: string): Refusal {
  return new Refusal("worker_failure", shorten(message, 2 * LONGEST_ERROR), REPORT_IT);
}

/** An error's text comes last, so the end of the output is kept. */
export function describeRun({ verdict, state, stderr, blocked }: Run): string {
  const ending = `The run ended as ${verdict ?? state}.`;
  return (
    sentences(ending, blocked && `Blocked by ${blocked.what}.`, stderr.trim().slice(-LONGEST_ERROR)) ?? ""
  );
}
