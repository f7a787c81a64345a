import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify, styleText } from "node:util";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { build, bundled } from "../../core/build.ts";
import type { Result } from "../../core/tool.ts";
import { namesStillIn } from "../../features/watch/transcripts/files.ts";
import { kill, killStrays, processTable, sandboxTree } from "../../infra/processes/processes.ts";

export const CHARACTERS_PER_TOKEN = 4;

type Environment = Record<string, string> &
  Record<"CLAUDE_CONFIG_DIR" | "CODEX_HOME" | "SESSIONWELL_HOME" | "SESSIONWELL_PROJECT", string>;

interface Job {
  name: string;
  calls: number;
  characters: number;
  commands: number;
  approvals: number;
}

/** A real MCP client, and the person beside it. It narrates and counts what they do. */
export class DemoAgent {
  readonly jobs: Job[] = [];
  /** The text of the last dialog that the person said yes to. */
  approved = "";
  private server: { client: Client; pid: number; meta: Result } | undefined;
  private readonly leaving = new AbortController();

  constructor(readonly env: Environment) {}

  private get job(): Job {
    return this.jobs.at(-1) as Job;
  }

  /** Starts a server in place of the last one. `meta` goes with each call. */
  async connect(meta: Result = {}): Promise<void> {
    await this.server?.client.close();
    this.leaving.signal.throwIfAborted();
    const transport = new StdioClientTransport({
      command: process.execPath,
      args: [bundled("main.js"), "mcp"],
      env: this.env,
    });
    const capabilities = { elicitation: { form: {} } };
    const client = new Client({ name: "sessionwell-demo", version: build.version }, { capabilities });
    client.setRequestHandler("elicitation/create", ({ params }) => {
      this.job.approvals++;
      this.approved = params.message;
      return { action: "accept", content: { confirm: true } };
    });
    this.server = { client, pid: 0, meta };
    await client.connect(transport);
    assert.ok(transport.pid);
    this.server.pid = transport.pid;
  }

  async call<T = Result>(name: string, input: Result): Promise<T> {
    const result = await this.look<T>(name, input);
    this.job.calls++;
    this.job.characters += JSON.stringify(input).length + JSON.stringify(result).length;
    return result;
  }

  /** A call that only the demo's own checks need, and that is not counted. */
  async look<T = Result>(name: string, input: Result): Promise<T> {
    assert.ok(this.server);
    const { client, meta } = this.server;
    const { structuredContent, isError } = await client.callTool({ name, arguments: input, _meta: meta });
    const result = structuredContent as Result;
    assert.ok(!isError, `${name} was refused: ${result.error} ${result.remedy}`);
    return result as T;
  }

  async run(session_id: unknown, code: string): Promise<Result> {
    for (const line of code.split("\n")) this.say(styled("cyan", `>>> ${line}`));
    let run = await this.call("execute_code", { session_id, code });
    while (run.state === "running") run = await this.call("run_inspect", { run_id: run.run_id, wait: 40 });
    const lastError = String(run.stderr ?? "")
      .trimEnd()
      .split("\n")
      .at(-1);
    for (const text of [run.stdout, lastError, run.result]) if (text) this.say(String(text).trimEnd());
    return run;
  }

  /** The person types `sessionwell LINE` in the project. Gives what it printed. */
  async type(line: string): Promise<string> {
    this.job.commands++;
    this.say(styled("yellow", `$ sessionwell ${line}`));
    const { env } = this;
    const options = { env, cwd: env.SESSIONWELL_PROJECT, signal: this.leaving.signal };
    const args = [bundled("main.js"), ...line.split(" ")];
    const { stdout } = await promisify(execFile)(process.execPath, args, options);
    this.say(stdout.trimEnd().replaceAll(`${dirname(env.SESSIONWELL_PROJECT)}/`, ""));
    return stdout;
  }

  /** Kills the server, and the supervisors and sandboxes of the demo's home. Gives the number of processes. */
  async killEverything(): Promise<number> {
    const home = this.env.SESSIONWELL_HOME;
    const pids = new Set(this.server?.pid ? [this.server.pid] : []);
    pids.forEach(kill);
    await this.server?.client.close();
    this.server = undefined;
    const sessionIds = namesStillIn(join(home, "sessions"));
    processTable.noteChange();
    for (const pid of processTable.pids()) {
      const args = processTable.commandLine(pid);
      const isOurs = args.includes("supervisor.cjs") && args.includes(home);
      const sessionId = isOurs && sessionIds.find((id) => args.includes(id));
      if (sessionId) for (const member of sandboxTree(pid, sessionId).list()) pids.add(member.pid);
    }
    pids.forEach(kill);
    for (const sessionId of sessionIds) await killStrays(sessionId);
    do {
      await sleep(10);
      processTable.noteChange();
    } while ([...pids].some((pid) => processTable.isRunning(pid)));
    return pids.size;
  }

  beginJob(name: string, goal: string): void {
    this.jobs.push({ name, calls: 0, characters: 0, commands: 0, approvals: 0 });
    console.log(`\n${styled("bold", `${this.jobs.length}. ${name}: ${goal}`)}`);
  }

  step(text: string): void {
    console.log(`\n   ${text}`);
  }

  say(text: string): void {
    console.log(text.replaceAll(/^/gm, "     "));
  }

  async leave(): Promise<void> {
    this.leaving.abort();
    await this.killEverything();
  }
}

function styled(style: "bold" | "cyan" | "yellow", text: string): string {
  return process.stdout.isTTY && !process.env.NO_COLOR ? styleText(style, text) : text;
}
