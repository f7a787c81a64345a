import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { kill, treeOf } from "./processes.ts";
import { chatIn } from "./real-clients.ts";

/** Anthropic publishes no tokenizer, so tokens are an estimate. Ids and digits really cost more. */
const CHARACTERS_PER_TOKEN = 4;
const tokensOf = (characters) => Math.ceil(characters / CHARACTERS_PER_TOKEN);
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const STILL_RUNNING = /\bstate\W+running\b/;
const OUR_TOOL = /mcp_+\w*sessionwell[_.]+(\w+)/;

/** A person's job through real clients, with a count of what it takes. */
export class Job {
  /** The clients know of the server and the hooks only what `setup` writes, which is not counted. */
  static async setUp(world, ...clients) {
    world.write("state/config.json", JSON.stringify({ python: world.env.SESSIONWELL_PYTHON }));
    const setup = await world.cli(["setup", "--yes", ...clients.flatMap((client) => ["--client", client])]);
    expect(setup).toMatchObject({ status: 0 });
    return new Job(world);
  }

  constructor(world) {
    this.world = world;
    /** Every tool call: `tool`, `isOurs`, and the text that was `sent` and `shown`. */
    this.steps = [];
    this.commands = [];
    this.dialogs = [];
    this.catalogue = 0;
    this.hookDialogs = join(world.root, "dialogs.jsonl");
  }

  /** `chatIn`, counted. With `approves`, the person says yes to each of our dialogs. */
  chat(name, { approves = false, ...options }, script) {
    const withPerson = approves ? this.sayingYes(name, options) : options;
    return chatIn(this.world, name, withPerson, (model, client) => {
      this.client = client;
      return script(this.counted(model));
    });
  }

  /** Counts the calls of any scripted model, such as that of `terminalChatIn` or a `CodexWindow`. */
  counted(model) {
    const use = model.use.bind(model);
    model.use = async (name, input = {}, options = {}) => {
      // Codex's own models name our tool inside a script.
      const ours = OUR_TOOL.exec(typeof input === "string" ? input : name)?.[1];
      // Waiting for a cell that outlasts its call is the machine's load, so the last answer stands for that call's.
      const isWaiting = ours === "run_inspect" && STILL_RUNNING.test(this.steps.at(-1)?.shown ?? "");
      // A call counts even if its client is killed before the result.
      if (!isWaiting)
        this.steps.push({ tool: ours ?? name, isOurs: !!ours, sent: asText(input), shown: "", images: 0 });
      const step = this.steps.at(-1);
      const shown = await use(name, input, options);
      Object.assign(step, { shown: shown.text, images: shown.images.length });
      const { tools = [] } = await model.request();
      const offered = tools.filter((tool) => tool.name?.includes("sessionwell"));
      if (offered.length > 0) this.catalogue = Math.max(this.catalogue, asText(offered).length);
      return shown;
    };
    return model;
  }

  /** The person types `sessionwell ARGS`. */
  type(args, options = {}) {
    this.commands.push(args);
    return this.world.cli(args, options);
  }

  /** Ends the client, its server and every session at once, as a power cut would. The chat needs `lastWords: null`. */
  async killEverything() {
    const tree = treeOf(this.client.pid);
    for (const pid of [...tree, ...this.world.processes().map(({ pid }) => pid)]) kill(pid, "SIGSTOP");
    for (const pid of tree) kill(pid);
    await this.world.reboot();
  }

  /**
   * `tokens` are those of our tools' arguments and results, as the client sent them to the model, without pictures.
   * `catalogueTokens` are those of our tools' definitions, where the client lists them as tools.
   */
  tally() {
    const ours = this.steps.filter(({ isOurs }) => isOurs);
    const sum = (count) => ours.reduce((total, step) => total + count(step), 0);
    const byHook = existsSync(this.hookDialogs)
      ? readFileSync(this.hookDialogs, "utf8").trim().split(/\n+/)
      : [];
    return {
      calls: ours.length,
      otherCalls: this.steps.length - ours.length,
      tokens: tokensOf(sum(({ sent, shown }) => sent.length + shown.length)),
      resultTokens: tokensOf(sum(({ shown }) => shown.length)),
      pictures: sum(({ images }) => images),
      catalogueTokens: tokensOf(this.catalogue),
      commands: this.commands.length,
      approvals: this.dialogs.length + byHook.length,
    };
  }

  /** Fails if a count is over its ceiling. With SESSIONWELL_TEST_SHOW_JOBS it first prints the calls and the counts. */
  expectAtMost(ceilings) {
    const tally = this.tally();
    if (process.env.SESSIONWELL_TEST_SHOW_JOBS) {
      const calls = this.steps.map(({ tool, sent, shown }) => `> ${tool} ${sent}\n${shown}\n`);
      console.log(calls.join("\n"), tally);
    }
    for (const [count, ceiling] of Object.entries(ceilings))
      expect(tally[count], count).toBeLessThanOrEqual(ceiling);
  }

  sayingYes(name, options) {
    if (name === "codex") {
      const person = (dialog) => {
        this.dialogs.push(dialog);
        const ticked = Object.keys(dialog.requestedSchema.properties).map((box) => [box, true]);
        return { action: "accept", content: Object.fromEntries(ticked) };
      };
      return { ...options, person };
    }
    // Headless, Claude Code shows no dialog, so a hook stands in for the person.
    const hookSpecificOutput = { hookEventName: "Elicitation", action: "accept", content: { confirm: true } };
    const command = `{ cat; echo; } >> '${this.hookDialogs}'; echo '${JSON.stringify({ hookSpecificOutput })}'`;
    const settings = { hooks: { Elicitation: [{ hooks: [{ type: "command", command }] }] } };
    return { ...options, args: [...(options.args ?? []), "--settings", JSON.stringify(settings)] };
  }
}
