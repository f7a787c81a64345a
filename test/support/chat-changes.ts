/** Seeded changes to Claude Code's files, of every kind that a list must notice. */
import fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { HookFiles } from "../../src/features/conversations/hook-files.ts";
import { Transcript } from "./transcripts.ts";

export const WORDS = [
  "cart",
  "Cartography",
  "bug",
  "café",
  "検索",
  "二",
  "re-try",
  "=>",
  "walrus",
  "x".repeat(30),
];
export const FOLDERS = ["/home/ada/shop", "/home/ada/shop/web", "/home/ada/Shopping", "/srv/Été"];
export const LINKS = ["session_one", "session_two"];
const AGES_MS = [5000, 5 * 60_000, 3_600_000, 3 * 86_400_000, 400 * 86_400_000];
const NO_SUCH_PID = 2 ** 23;

export class ChatChanges {
  chats = [];
  made = 0;

  constructor(world, dice) {
    Object.assign(this, { world, dice, hooks: new HookFiles(world.home), began: Date.now() });
  }

  words() {
    return `${this.dice.pick(WORDS)} ${this.dice.pick(WORDS)}`;
  }

  add(options = {}) {
    const { dice } = this;
    const at = this.began - dice.pick(AGES_MS);
    const usual = {
      id: `chat-${++this.made}`,
      cwd: dice.pick(FOLDERS),
      at,
      gitBranch: `fix/${dice.pick(WORDS)}`,
    };
    return this.speak(new Transcript(this.world, { ...usual, ...options }).user(this.words()));
  }

  speak(chat) {
    fs.mkdirSync(dirname(chat.path), { recursive: true });
    return this.dice.pick([
      () => chat.user(this.words()),
      () => chat.reply(this.words()),
      () => chat.apiError("overloaded"),
      () => chat.tool("AskUserQuestion", { questions: [{ question: "Which?" }] }),
      () => chat.tool("mcp__well__well_list_claude_code_sessions", {}),
      () => chat.state({ type: "custom-title", customTitle: this.words() }),
      () => chat.state({ type: "bridge-session", bridgeSessionId: this.dice.pick(LINKS) }),
    ])();
  }

  /** Makes one, and returns its name. */
  next() {
    const { world, dice, chats, hooks } = this;
    if (chats.length < 8) chats.push(this.add());
    const chat = dice.pick(chats);
    const [project, subagents] = [dirname(chat.path), join(dirname(chat.path), chat.id, "subagents")];
    const aside = join(world.root, `aside-${++this.made}`);
    const move = (from, to) => fs.existsSync(from) && !fs.existsSync(to) && fs.renameSync(from, to);
    const subagent = (file) =>
      this.add({ id: chat.id, cwd: chat.cwd, file, isSidechain: true }).reply("Done");
    const changes = {
      add: () => chats.push(this.add()),
      addProject: () => chats.push(this.add({ cwd: `/new/${this.made}` })),
      append: () => this.speak(chat),
      resume: () => this.speak(Object.assign(chat, { at: Math.max(chat.at, this.began - 1000) })),
      subagent: () => subagent(`${chat.id}/subagents/agent-${this.made}.jsonl`),
      deepSubagent: () => subagent(`${chat.id}/subagents/workflows/w/agent-${this.made}.jsonl`),
      subagentBeside: () => subagent(`agent-${this.made}.jsonl`),
      sessionFolder: () => fs.mkdirSync(join(project, chat.id, "tool-results"), { recursive: true }),
      dropSubagents: () => fs.rmSync(subagents, { recursive: true, force: true }),
      swapSubagents: () => {
        move(subagents, aside);
        fs.mkdirSync(subagents, { recursive: true });
      },
      delete: () => fs.rmSync(chat.path, { force: true }),
      empty: () => fs.existsSync(chat.path) && fs.truncateSync(chat.path),
      replace: () => {
        fs.writeFileSync(aside, chat.line("user", { message: { content: this.words() } }));
        if (fs.existsSync(project)) fs.renameSync(aside, chat.path);
      },
      move: () => {
        const path = join(dirname(dice.pick(chats).path), basename(chat.path));
        fs.mkdirSync(dirname(path), { recursive: true });
        move(chat.path, path);
        chat.path = path;
      },
      renameProject: () => move(project, `${project}-${this.made}`),
      remakeProject: () => {
        fs.rmSync(project, { recursive: true, force: true });
        this.speak(chat);
      },
      live: () =>
        chat.live(dice.pick(["waiting", "busy", "idle", undefined]), {
          pid: dice.pick([process.pid, process.ppid]),
        }),
      liveOnly: () => chat.live("waiting", { sessionId: `unwritten-${this.made}` }),
      dead: () => chat.live("busy", { pid: NO_SUCH_PID + dice.below(3) }),
      noLiveFiles: () => fs.rmSync(join(world.claude, "sessions"), { recursive: true, force: true }),
      hookWait: () =>
        hooks.write("waits", chat.id, {
          at: new Date(this.began).toISOString(),
          kind: "input needed",
          detail: "",
        }),
      hookEnd: () => hooks.write("ends", chat.id, { at: new Date(this.began).toISOString() }),
    };
    const name = dice.pick([...Object.keys(changes), "add", "append", "append", "noLiveFiles"]);
    changes[name]();
    return name;
  }
}
