import assert from "node:assert/strict";
import { styleText } from "node:util";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { build, bundled } from "../../core/build.ts";
import type { Result } from "../../core/tool.ts";

/** A real MCP client that narrates what it does. */
export class DemoAgent {
  private server: { client: Client; pid: number; env: Record<string, string> } | undefined;
  private steps = 0;

  async connect(env: Record<string, string>): Promise<void> {
    const transport = new StdioClientTransport({
      command: process.execPath,
      args: [bundled("main.js"), "mcp"],
      env,
    });
    const client = new Client({ name: "sessionwell-demo", version: build.version });
    await client.connect(transport);
    assert.ok(transport.pid);
    this.server = { client, pid: transport.pid, env };
  }

  async replaceServer(): Promise<void> {
    assert.ok(this.server);
    const { client, pid, env } = this.server;
    process.kill(pid, "SIGKILL");
    this.say(`SIGKILL to the server, process ${pid}`);
    await client.close();
    await this.connect(env);
  }

  /** The result, with the number of its `images`. */
  async call(name: string, input: Result): Promise<Result> {
    assert.ok(this.server);
    const { structuredContent, content, isError } = await this.server.client.callTool({
      name,
      arguments: input,
    });
    const result = structuredContent as Result;
    assert.ok(!isError, `${name} was refused: ${result.error} ${result.remedy}`);
    return { ...result, images: content.filter(({ type }) => type === "image").length };
  }

  async run(input: Result & { code: string }): Promise<Result> {
    for (const line of input.code.split("\n")) this.say(styled("cyan", `>>> ${line}`));
    const result = await this.call("execute_code", input);
    this.show(result);
    return result;
  }

  show({ stdout, stderr, result, images, verdict, state, artifacts_created }: Result): void {
    const lastError = String(stderr).trimEnd().split("\n").at(-1);
    for (const line of [...String(stdout).split("\n"), lastError, result]) if (line) this.say(String(line));
    const [figure] = (artifacts_created ?? []) as { path: string }[];
    if (images) this.say(`[an image for the model; the full size is in ${figure?.path}]`);
    if (verdict !== "OK") this.say(styled("yellow", `[${verdict ?? state}]`));
  }

  heading(text: string): void {
    console.log(`\n${styled("bold", `${++this.steps}. ${text}`)}`);
  }

  say(text: string): void {
    console.log(`   ${text}`);
  }

  /** Stops every session, so that no process outlives the demo. */
  async leave(): Promise<void> {
    if (!this.server) return;
    const { sessions = [] } = await this.call("session_list", {}).catch((): Result => ({}));
    for (const { session_id } of sessions as Result[]) await this.call("session_stop", { session_id });
    await this.server.client.close();
  }
}

function styled(style: "bold" | "cyan" | "yellow", text: string): string {
  return process.stdout.isTTY && !process.env.NO_COLOR ? styleText(style, text) : text;
}
