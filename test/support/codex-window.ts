import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { responsesApi } from "./model-apis.ts";
import { kill, treeOf } from "./processes.ts";
import { CODEX_SETTINGS, runClient } from "./real-clients.ts";
import { ScriptedModel } from "./scripted-model.ts";

/** Plays a person at a real Codex, through the protocol of its editor extension. The test plays `model`. */
export class CodexWindow {
  static async open(world, args = []) {
    const socket = join(world.root, `${crypto.randomUUID().slice(0, 8)}.sock`);
    const model = await ScriptedModel.listen(responsesApi, socket);
    const run = runClient(world, "codex", ["app-server", ...CODEX_SETTINGS, ...args], {
      socket,
      stdin: "pipe",
    });
    const window = new CodexWindow(model, run);
    world.endings.push(() => window.kill());
    await window.call("initialize", { clientInfo: { name: "test", version: "1" } });
    return window;
  }

  constructor(model, run) {
    Object.assign(this, { model, run, heard: new EventEmitter(), calls: 0 });
    createInterface(run.child.stdout).on("line", (line) => {
      const message = JSON.parse(line);
      this.heard.emit(`codex ${message.method ?? message.id}`, message);
    });
  }

  send(message) {
    this.run.child.stdin.write(`${JSON.stringify(message)}\n`);
  }

  /** Codex's next notice or request of this kind, or its answer to the call of this number. */
  async next(method) {
    return (await once(this.heard, `codex ${method}`))[0];
  }

  async call(method, params) {
    this.send({ id: ++this.calls, method, params });
    const { result, error } = await this.next(this.calls);
    if (error) throw new Error(error.message);
    return result;
  }

  /** What saying yes in /hooks does. */
  async trustHooks(cwd) {
    const [{ hooks, warnings }] = (await this.call("hooks/list", { cwds: [cwd] })).data;
    const value = Object.fromEntries(hooks.map((hook) => [hook.key, { trusted_hash: hook.currentHash }]));
    const edits = [{ keyPath: "hooks.state", mergeStrategy: "upsert", value }];
    await this.call("config/batchWrite", { edits, reloadUserConfig: true });
    return warnings;
  }

  /** Sends a prompt, or makes another request that starts a turn, and lets `script` play the model to its end. */
  async turn(threadId, text, script, method = "turn/start") {
    const ended = this.next("turn/completed");
    await this.call(method, { threadId, input: [{ type: "text", text }] });
    await script(this.model);
    return (await ended).params.turn;
  }

  async kill() {
    if (this.run.child.exitCode === null) for (const pid of treeOf(this.run.child.pid)) kill(pid);
    await this.run;
    this.model.close();
  }
}
