import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { firstLineOf } from "../scripts/services/programs.mjs";
import { MAIN } from "./support.mjs";

/** Servers that run in `cwd`, and their clients over HTTP. */
export class Servers {
  /** What `end` runs, the last one first. */
  endings = [];

  constructor(cwd) {
    this.cwd = cwd;
  }

  /** Gives the fields of its first line too. */
  async start(env, script, ...args) {
    const options = { env, cwd: this.cwd, stdio: ["ignore", "pipe", "ignore"] };
    const child = spawn(process.execPath, [script, ...args, "--json"], options);
    const ended = once(child, "close");
    const stop = () => child.kill() && ended;
    this.endings.push(stop);
    return { ...JSON.parse(await firstLineOf(child)), pid: child.pid, env, stop };
  }

  /** Of a new person, in a workspace of their own. */
  async newToken({ env }, name) {
    const command = async (...args) => {
      const all = [MAIN, ...args, "--json"];
      return JSON.parse((await promisify(execFile)(process.execPath, all, { env, cwd: this.cwd })).stdout);
    };
    const { workspace_id } = await command("workspace", "create", name);
    return (await command("token", "create", "--user", name, "--workspace", workspace_id)).token;
  }

  /** Gives a function that calls tools as a new person, in one conversation, and throws a refusal. */
  async member(server, person) {
    const client = await this.connect(server, await this.newToken(server, person));
    let conversation_id;
    return async (name, input = {}) => {
      const { structuredContent: result } = await client.callTool({
        name,
        arguments: { conversation_id, ...input },
      });
      if (!result.ok) throw new Error(`${name} failed: ${JSON.stringify(result)}`);
      conversation_id = result.conversation_id;
      return result;
    };
  }

  async connect({ url }, token, options = {}) {
    const client = new Client({ name: "bench", version: "1" }, options);
    const requestInit = { headers: { authorization: `Bearer ${token}` } };
    await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }));
    this.endings.push(() => client.close());
    return client;
  }

  async end() {
    for (const end of this.endings.toReversed()) await Promise.allSettled([end()]);
  }
}
