import type { GitDevice, History, Mentions, TreeState } from "../../../device/git-facts.ts";
import type { Answer, Question } from "../questions.ts";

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
