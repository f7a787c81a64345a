import type { Call } from "../core/call.ts";
import { asRefusal } from "../core/errors.ts";
import { sessionOfRun } from "../core/ids.ts";
import { LARGEST_PAGE } from "../core/paging.ts";
import { counted, fitting } from "../core/text.ts";
import type { Device, SessionOutline } from "../device/device.ts";
import type { TreeState } from "../device/git-facts.ts";
import { mask } from "../secrets/screen.ts";
import type { SessionRow, SessionStore } from "../sessions/store.ts";
import type { Watch } from "../watch/watch.ts";
import type { CallingChat } from "./calling-chat.ts";
import { checkCommandIn, isStale, runOutcome, shellOutcome } from "./checks.ts";
import type { ProgressStore } from "./progress-store.ts";
import type { Observed } from "./shapes.ts";

const MOST_CHECKS = 10;
const LIST_CHARACTERS = 2000;
const TRANSCRIPT_WAIT_MS = 12_000;

export interface Observation {
  observed: Observed;
  notChecked: string[];
  tree: TreeState | undefined;
  /** Where paths in a prompt may be meant from. */
  folders: string[];
  lastRuns: Record<string, string>;
}

type Check = Omit<Observed["checks"][number], "stale">;

export function variableNames(outline: SessionOutline): string[] {
  return fitting(outline.variables, LIST_CHARACTERS / 2).map(mask);
}

/** Gathers what the server can see for itself of a conversation's work. All its text is masked. */
export class Observer {
  constructor(
    private readonly device: Device,
    private readonly sessions: SessionStore,
    private readonly progress: ProgressStore,
    private readonly watch: Watch,
    private readonly chat: CallingChat,
  ) {}

  async observe(call: Call, conversationId: string, { saves }: { saves: boolean }): Promise<Observation> {
    const notChecked: string[] = [];
    const folder = this.chat.folder(call);
    const [seen, held, checks] = await Promise.all([
      folder === null ? { unknown: "there is no project folder" } : this.device.git.observe(folder),
      this.heldSessions(call, conversationId, saves, notChecked),
      this.checks(call, conversationId, notChecked),
    ]);
    const tree = "unknown" in seen ? undefined : seen;
    if ("unknown" in seen) notChecked.unshift(`Git: ${seen.unknown}.`);
    if (tree && tree.dirtyCount > tree.dirty.length)
      notChecked.push(`Dirty files after the first ${tree.dirty.length}.`);
    if (tree?.hasSubmodules) notChecked.push("Uncommitted edits inside submodules.");
    const kept = held.filter(({ row }) => !row.throw_away);
    const maskOrNull = (text: string | null | undefined) => (text ? mask(text) : null);
    const observed: Observed = {
      device: this.device.git.deviceName,
      worktree: tree?.worktree ?? folder,
      branch: maskOrNull(tree?.branch),
      commit: tree?.commit ?? null,
      operation: tree?.operation ?? null,
      remote: maskOrNull(tree?.remote && withoutCredentials(tree.remote)),
      dirty_files: fitting(tree?.dirty.map(({ path }) => path) ?? [], LIST_CHARACTERS).map(mask),
      dirty_file_count: tree?.dirtyCount ?? null,
      unpushed_commits: tree?.unpushedCommits ?? null,
      sessions: kept.map(({ row, outline }) => ({
        session_id: row.session_id,
        name: maskOrNull(row.name),
        state: outline.state,
        variables: variableNames(outline),
        checkpoint_at: outline.checkpointAt,
      })),
      running_runs: held.flatMap(({ row: { session_id }, outline }) =>
        outline.runs
          .filter(({ state }) => state === "running")
          .map(({ run_id, code }) => ({ run_id, session_id, code: mask(code) })),
      ),
      checks: checks.map((check) => ({ ...check, stale: isStale(check.at, tree) })),
    };
    return {
      observed,
      notChecked: notChecked.map(mask),
      tree,
      folders: [folder, tree?.worktree, ...kept.map(({ outline }) => outline.workdir)].flatMap(
        (path) => path ?? [],
      ),
      lastRuns: Object.fromEntries(
        kept.map(({ row, outline }) => [row.session_id, outline.runs[0]?.run_id ?? ""]),
      ),
    };
  }

  private async heldSessions(
    call: Call,
    conversationId: string,
    saves: boolean,
    notChecked: string[],
  ): Promise<{ row: SessionRow; outline: SessionOutline }[]> {
    const look = async (row: SessionRow) => {
      const id = row.session_id;
      try {
        // Of a throw-away session only a run that is still going matters.
        const status = await this.device.sessionStatus(id);
        if (!status || (row.throw_away && status.state !== "busy")) return [];
        const outline = await this.device.outlineSession(id, saves && !row.throw_away);
        const lastSaved = outline.checkpointAt
          ? `Its last checkpoint is from ${outline.checkpointAt}.`
          : "It has no checkpoint.";
        if (outline.unsaved)
          notChecked.push(`The variables of ${id} were not saved now: ${outline.unsaved} ${lastSaved}`);
        const skipped = saves
          ? fitting(
              outline.skipped.map(({ name }) => name),
              300,
            )
          : [];
        if (skipped.length > 0)
          notChecked.push(
            `${counted(outline.skipped.length, "variable")} of ${id} would not survive a reboot: ${skipped.join(", ")}.`,
          );
        return [{ row, outline }];
      } catch (error) {
        notChecked.push(`The session ${id}: ${asRefusal(error).message}`);
        return [];
      }
    };
    const held = (await this.sessions.heldBy(conversationId)).filter((row) =>
      call.readableWorkspaceIds.includes(row.workspace_id),
    );
    return (await Promise.all(held.map(look))).flat();
  }

  /** The latest of each command. */
  private async checks(call: Call, conversationId: string, notChecked: string[]): Promise<Check[]> {
    const found = await Promise.all([
      this.checksInRuns(call, conversationId),
      this.checksInTranscript(call, notChecked),
    ]);
    const oldestFirst = found.flat().sort((a, b) => a.at.localeCompare(b.at));
    const latest = new Map(oldestFirst.map((check) => [check.command, check]));
    return [...latest.values()].sort((a, b) => b.at.localeCompare(a.at)).slice(0, MOST_CHECKS);
  }

  private async checksInRuns(call: Call, conversationId: string): Promise<Check[]> {
    const noted = (await this.progress.checks(call, conversationId)).slice(0, MOST_CHECKS);
    return Promise.all(
      noted.map(async ({ command, run_id, verdict, at }): Promise<Check> => {
        const view = { waitMs: 0, mostBytes: 4096, isPeek: true };
        const run = await this.device
          .inspectRun(sessionOfRun(run_id) ?? "", run_id, view)
          .catch(() => undefined);
        return {
          command,
          at,
          source: "run",
          outcome: runOutcome(run?.verdict ?? run?.state ?? verdict, command, run),
        };
      }),
    );
  }

  private async checksInTranscript(call: Call, notChecked: string[]): Promise<Check[]> {
    const id = this.chat.claudeCodeId(call);
    try {
      if (!id) throw new Error("this chat is not a Claude Code session, so there is no transcript to read.");
      const hurried = { ...call, msLeft: () => Math.min(call.msLeft(), TRANSCRIPT_WAIT_MS) };
      const story = await this.watch.get(hurried, { claude_code_session_id: id, page_size: LARGEST_PAGE });
      if (story.indexing || story.watch_state === "stopped")
        notChecked.push("The chat's latest commands: its transcript is not indexed up to date.");
      return story.commands.flatMap(({ command, outcome, at }) => {
        const check = outcome === "denied" ? undefined : checkCommandIn(command);
        return check
          ? [
              {
                command: check,
                at,
                source: "transcript" as const,
                outcome: shellOutcome(command, outcome),
              },
            ]
          : [];
      });
    } catch (error) {
      notChecked.push(`Commands run outside Sessionwell: ${(error as Error).message}`);
      return [];
    }
  }
}

/** Whatever stands before the "@" of a web address is a credential, however it looks. */
function withoutCredentials(url: string): string {
  return url.replace(/^((?:\w+::)?https?:\/\/).*@/i, "$1").replace(/^([\w+]+:\/\/[^:/@]*):.*@/, "$1@");
}
