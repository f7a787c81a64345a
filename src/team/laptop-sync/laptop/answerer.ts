import { resolve } from "node:path";
import { canonical, isWithin } from "../../../core/paths.ts";
import { shorten } from "../../../core/text.ts";
import type { GitDevice, Mentions } from "../../../device/git-facts.ts";
import { latestChecks, toolOfCheck } from "../../../features/handoffs/checks.ts";
import { withoutCredentials } from "../../../features/handoffs/screening.ts";
import { mask } from "../../../infra/secrets/screen.ts";
import type { Answer, Question } from "../questions.ts";
import type { Chat, OwnChats } from "./own-chats.ts";

const MOST_LIVE_CHATS = 100;
const MOST_FOLDERS_TRIED = 20;
const LONGEST_LINE = 1000;

/** Answers a server's questions, only about the project and the watched sessions' worktrees. Every answer is masked. */
export class Answerer {
  /** The folders that this laptop has named to the server, by their masked names. */
  private readonly named = new Map<string, string>();

  constructor(
    private readonly chats: OwnChats,
    private readonly git: GitDevice,
    private readonly project: string | null,
    private readonly sendsText: boolean,
  ) {}

  async answer(question: Question): Promise<Answer<Question["kind"]>> {
    switch (question.kind) {
      case "locate":
        return this.locate(question.toolUseId, question.chatId);
      case "worktree": {
        const folder = await this.allowed(question.folder);
        const worktree = folder && (await this.git.worktreeOf(folder));
        return { worktree: worktree && this.name(worktree) };
      }
      case "observe":
        return this.observe(question.folder);
      case "history": {
        const worktree = await this.allowed(question.worktree);
        if (!worktree) return { kind: "unknown" };
        const history = await this.git.history(worktree, question.from, question.to);
        return "subjects" in history ? { ...history, subjects: history.subjects.map(line) } : history;
      }
      case "lookUp":
        return this.lookUp(question.worktree, question.folders, question.names);
      case "checks":
        return this.checks(question.sessionId);
    }
  }

  private async locate(toolUseId: string | undefined, chatId: string | undefined): Promise<Answer<"locate">> {
    const { caller, live, isWithheld } = await this.chats.locate(toolUseId, chatId);
    const told = ({ sessionId, folder }: Chat) => ({ sessionId, folder: this.name(folder) });
    if (caller) return { caller: told(caller), live: [], isWithheld, project: null };
    return {
      live: live.slice(0, MOST_LIVE_CHATS).map(told),
      isWithheld,
      project: this.project && this.name(this.project),
    };
  }

  private async observe(name: string): Promise<Answer<"observe">> {
    const folder = await this.allowed(name);
    if (!folder) return { unknown: "that folder is neither the reporter's project nor a watched session's" };
    const tree = await this.git.observe(folder);
    if ("unknown" in tree) return { unknown: line(tree.unknown) };
    return {
      ...tree,
      worktree: this.name(tree.worktree),
      branch: tree.branch && line(tree.branch),
      remote: tree.remote && line(withoutCredentials(tree.remote)),
      dirty: tree.dirty.map((file) => ({ ...file, path: mask(file.path) })),
    };
  }

  /** A path that leads out of the worktree is not looked at, and so "may exist". */
  private async lookUp(name: string, folderNames: string[], names: Mentions): Promise<Mentions> {
    const folder = await this.allowed(name);
    const worktree = folder && (await this.git.worktreeOf(folder));
    if (!worktree) return names;
    const isInside = (path: string) => isWithin(canonical(path), worktree);
    const folders = [worktree, ...folderNames.flatMap((one) => this.named.get(one) ?? []).filter(isInside)];
    const outside = names.paths.filter((path) => !folders.every((from) => isInside(resolve(from, path))));
    const paths = names.paths.filter((path) => !outside.includes(path));
    const found = await this.git.lookUp(worktree, folders, { ...names, paths });
    return { ...found, paths: [...found.paths, ...outside] };
  }

  private async checks(sessionId: string): Promise<Answer<"checks">> {
    const { checks, isIndexed } = await this.chats.checks(sessionId);
    const told = this.sendsText
      ? checks
      : checks.map((check) => ({ ...check, command: toolOfCheck(check.command) }));
    return { checks: latestChecks(told).map((check) => ({ ...check, source: "transcript" })), isIndexed };
  }

  private name(folder: string): string {
    const name = mask(folder);
    this.named.set(name, folder);
    return name;
  }

  /** The folder that the server means, if the server may ask about it. */
  private async allowed(name: string): Promise<string | undefined> {
    if (this.named.has(name)) return this.named.get(name);
    const own = [this.project ?? [], [...this.named.values()], await this.chats.folders()].flat();
    if (own.includes(name)) return name;
    for (const folder of own.filter((one) => isWithin(one, name)).slice(0, MOST_FOLDERS_TRIED))
      if ((await this.git.worktreeOf(folder)) === name) return name;
    return undefined;
  }
}

function line(text: string): string {
  return shorten(mask(text), LONGEST_LINE);
}
