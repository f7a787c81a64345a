import type { Call } from "../../../core/call.ts";
import type { GitDevice, History, Mentions, TreeState } from "../../../device/git-facts.ts";
import { agentChatOf } from "../../../features/conversations/host-chat.ts";
import type { CallingChat, CallOrigin } from "../../../features/handoffs/calling-chat.ts";
import type { Row } from "../../../features/watch/rows/shapes.ts";
import type { Answer, Question } from "../questions.ts";
import { isSilent, type Laptop, type LaptopStore } from "./laptop-store.ts";
import type { Questions } from "./questions.ts";

const ANSWER_WAIT_MS = 10_000;
const NO_REPORTER =
  "this is a team server, and none of your machines is reporting to it. Run `sessionwell report --server URL` where you work, and call again";
const UNCLEAR =
  "it is unclear which of your chats or folders this call comes from. Run `sessionwell setup` so that Claude Code says which; for another client, run one `sessionwell report`, in its project";
const NO_FOLDER =
  "no Claude Code session is live on your machines, and `sessionwell report` has no project. Start it in the project's folder, or with --project";
const NO_TRANSCRIPT =
  "this chat is not known to be a Claude Code session, so there is no transcript to read.";

interface LaptopConnection {
  name: string;
  ask: Ask;
}

interface ChatLocation {
  line: LaptopConnection;
  folder: string;
  sessionId?: string;
  assumed?: string;
}

/** On a team server, a caller's chat is on one of their laptops, and only its reporter can tell of it. */
export class LaptopChat implements CallingChat {
  constructor(
    private readonly laptops: LaptopStore,
    private readonly questions: Questions,
  ) {}

  async placeOf(call: Call): Promise<CallOrigin> {
    const lines = await this.connections(call);
    const location = await locate(call, lines);
    if (typeof location !== "string") return placeAt(location);
    return {
      isRemote: true,
      git: new LaptopGit("", async () => undefined),
      folder: null,
      whyNone: location,
      checks: () => Promise.reject(new Error(NO_TRANSCRIPT)),
      gitOn(deviceName) {
        const [line, namesake] = lines.filter(({ name }) => name === deviceName);
        return line && !namesake ? new LaptopGit(line.name, line.ask) : undefined;
      },
    };
  }

  async placeOfChat(
    call: Call,
    { claude_code_session_id: sessionId, device, cwd }: Row,
  ): Promise<CallOrigin> {
    const [line, namesake] = (await this.connections(call)).filter(({ name }) => name === device);
    if (line && !namesake && cwd) return placeAt({ line, folder: cwd, sessionId });
    const why = line
      ? "it is unclear on which machine and in which folder the chat was"
      : "the chat's machine is not reporting. Run `sessionwell report --server URL` there";
    return {
      isRemote: true,
      git: new LaptopGit(device ?? "", async () => undefined),
      folder: null,
      whyNone: why,
      checks: () => Promise.reject(new Error(`${why}.`)),
    };
  }

  /** Asking a laptop after every run would slow every run. The laptop's own hook advises on a full context. */
  contextPercent(): null {
    return null;
  }

  noteAdvised(): void {}

  private async connections(call: Call): Promise<LaptopConnection[]> {
    return (await this.laptops.of(call.caller.personId))
      .filter((laptop) => laptop.listens && !isSilent(laptop))
      .filter(({ workspace_id }) => call.caller.workspaces.some(({ id }) => id === workspace_id))
      .map((laptop) => this.connectionTo(laptop, call));
  }

  /** A laptop that has missed one question is not waited for again in the same call. */
  private connectionTo(laptop: Laptop, call: Call): LaptopConnection {
    let isLost = false;
    const ask: Ask = async (question) => {
      if (isLost) return undefined;
      const answer = await this.questions.ask(laptop, question, Math.min(ANSWER_WAIT_MS, call.msLeft()));
      isLost ||= answer === undefined;
      return answer;
    };
    return { name: laptop.name, ask };
  }
}

/** Where the call comes from, or why that is not known. */
async function locate(call: Call, lines: LaptopConnection[]): Promise<ChatLocation | string> {
  if (lines.length === 0) return NO_REPORTER;
  if (call.via === "page")
    return "the page is in no worktree, and this is not one of your reporting machines'";
  const heard: (Answer<"locate"> & { line: LaptopConnection })[] = [];
  const unheard: string[] = [];
  await Promise.all(
    lines.map(async (line) => {
      const answer = await line.ask({
        kind: "locate",
        toolUseId: call.toolUseId,
        chatId: agentChatOf(call.hostChat())?.id,
      });
      if (answer) heard.push({ ...answer, line });
      else unheard.push(line.name);
    }),
  );
  for (const { caller, line } of heard) if (caller) return { line, ...caller };
  if (unheard.length > 0) return noAnswerFrom(unheard.join(", "));
  // A client that names its chats itself is not Claude Code, whatever sessions are live.
  const live = call.hostChat()
    ? []
    : heard.flatMap(({ line, live }) => live.map((chat) => ({ line, ...chat })));
  if (!call.hostChat() && heard.some(({ isWithheld }) => isWithheld)) return UNCLEAR;
  const projects = heard.flatMap(({ line, project }) => (project ? [{ line, folder: project }] : []));
  const [first, ...others]: ChatLocation[] = live.length > 0 ? live : projects;
  if (!first) return call.hostChat() ? UNCLEAR : NO_FOLDER;
  const { line, folder } = first;
  if (others.some((other) => other.line !== line || other.folder !== folder)) return UNCLEAR;
  const basis = live.length > 0 ? "where Claude Code is live" : "the reporter's project";
  return {
    line,
    folder,
    sessionId: others.length === 0 ? first.sessionId : undefined,
    assumed: `That this chat works in ${folder} on ${line.name}: it did not say, and that is ${basis}.`,
  };
}

function placeAt({ line, folder, sessionId, assumed }: ChatLocation): CallOrigin {
  return {
    isRemote: true,
    git: new LaptopGit(line.name, line.ask),
    folder,
    assumed,
    async checks(notChecked) {
      if (!sessionId) throw new Error(NO_TRANSCRIPT);
      const answer = await line.ask({ kind: "checks", sessionId });
      if (!answer) throw new Error(`${noAnswerFrom(line.name)}.`);
      if (!answer.isIndexed)
        notChecked.push("The chat's latest commands: its transcript is not indexed up to date.");
      return answer.checks;
    },
  };
}

export type Ask = <Asking extends Question>(question: Asking) => Promise<Answer<Asking["kind"]> | undefined>;

export function noAnswerFrom(name: string): string {
  return `${name} did not answer. Check that \`sessionwell report\` is running there, and call again`;
}

/** Git on a person's laptop, for the length of one call. */
export class LaptopGit implements GitDevice {
  constructor(
    readonly deviceName: string,
    private readonly ask: Ask,
  ) {}

  async worktreeOf(folder: string): Promise<string | undefined> {
    const answer = await this.ask({ kind: "worktree", folder });
    // Without an answer, to say that there is no repository would be a guess.
    return answer ? answer.worktree : folder;
  }

  async observe(folder: string): Promise<TreeState | { unknown: string }> {
    return (await this.ask({ kind: "observe", folder })) ?? { unknown: noAnswerFrom(this.deviceName) };
  }

  async history(worktree: string, from: string, to: string): Promise<History> {
    const history = await this.ask({ kind: "history", worktree, from, to });
    if (!history) throw new Error(noAnswerFrom(this.deviceName));
    return history;
  }

  async lookUp(worktree: string | null, folders: string[], names: Mentions): Promise<Mentions> {
    if (worktree === null || Object.values(names).flat().length === 0) return names;
    return (await this.ask({ kind: "lookUp", worktree, folders, names })) ?? names;
  }
}
