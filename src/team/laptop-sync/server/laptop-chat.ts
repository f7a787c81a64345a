import type { Call } from "../../../core/call.ts";
import type { CallingChat, Place } from "../../../features/handoffs/calling-chat.ts";
import type { Answer } from "../questions.ts";
import { type Ask, LaptopGit, noAnswerFrom } from "./laptop-git.ts";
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

interface Line {
  name: string;
  ask: Ask;
}

interface Spot {
  line: Line;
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

  async placeOf(call: Call): Promise<Place> {
    const lines = (await this.laptops.of(call.caller.personId))
      .filter((laptop) => laptop.listens && !isSilent(laptop))
      .filter(({ workspace_id }) => call.caller.workspaces.some(({ id }) => id === workspace_id))
      .map((laptop) => this.lineTo(laptop, call));
    const spot = await locate(call, lines);
    if (typeof spot !== "string") return placeAt(spot);
    return {
      isRemote: true,
      git: new LaptopGit("", async () => undefined),
      folder: null,
      whyNone: spot,
      checks: () => Promise.reject(new Error(NO_TRANSCRIPT)),
      gitOn(deviceName) {
        const [line, namesake] = lines.filter(({ name }) => name === deviceName);
        return line && !namesake ? new LaptopGit(line.name, line.ask) : undefined;
      },
    };
  }

  /** Asking a laptop after every run would slow every run. The laptop's own hook advises on a full context. */
  contextPercent(): null {
    return null;
  }

  noteAdvised(): void {}

  /** A laptop that has missed one question is not waited for again in the same call. */
  private lineTo(laptop: Laptop, call: Call): Line {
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
async function locate(call: Call, lines: Line[]): Promise<Spot | string> {
  if (lines.length === 0) return NO_REPORTER;
  if (call.via === "page")
    return "the page is in no worktree, and this is not one of your reporting machines'";
  const heard: (Answer<"locate"> & { line: Line })[] = [];
  const unheard: string[] = [];
  await Promise.all(
    lines.map(async (line) => {
      const answer = await line.ask({ kind: "locate", toolUseId: call.toolUseId });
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
  const [first, ...others]: Spot[] = live.length > 0 ? live : projects;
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

function placeAt({ line, folder, sessionId, assumed }: Spot): Place {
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
