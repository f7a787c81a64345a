import { relative, resolve } from "node:path";
import type { Call } from "../../core/call.ts";
import { asRefusal, messageOf } from "../../core/errors.ts";
import { sessionOfRun } from "../../core/ids.ts";
import { isWithin } from "../../core/paths.ts";
import { counted, fitting } from "../../core/text.ts";
import type { Device, SessionOutline } from "../../device/device.ts";
import type { GitDevice, TreeState } from "../../device/git-facts.ts";
import { mask } from "../../infra/secrets/screen.ts";
import { privateChangesOf } from "../sessions/private-changes.ts";
import type { SessionRow, SessionStore } from "../sessions/store.ts";
import type { CallingChat, CallOrigin } from "./calling-chat.ts";
import { type Check, isStale, latestChecks, MOST_CHECKS, runOutcome } from "./checks.ts";
import type { ProgressStore } from "./progress-store.ts";
import { withoutCredentials } from "./screening.ts";
import type { Observed } from "./shapes.ts";

const LIST_CHARACTERS = 2000;

export interface Observation {
  observed: Observed;
  notChecked: string[];
  tree: TreeState | undefined;
  /** The folders that a prompt's paths may be relative to. */
  folders: string[];
  git: Pick<GitDevice, "lookUp">;
  lastRuns: Record<string, string>;
}

export function variableNames(outline: SessionOutline): string[] {
  return fitting(outline.variables, LIST_CHARACTERS / 2).map(mask);
}

/** Gathers what the server can see for itself of a conversation's work. All its text is masked. */
export class Observer {
  constructor(
    private readonly device: Device,
    private readonly sessions: SessionStore,
    private readonly progress: ProgressStore,
    private readonly chat: CallingChat,
  ) {}

  async observe(
    call: Call,
    conversationId: string,
    { saves, at }: { saves: boolean; at?: CallOrigin },
  ): Promise<Observation> {
    const notChecked: string[] = [];
    const place = at ?? (await this.chat.placeOf(call));
    const { folder, git } = place;
    const [seen, held, checks] = await Promise.all([
      folder === null ? { unknown: place.whyNone ?? "there is no project folder" } : git.observe(folder),
      this.heldSessions(call, conversationId, saves, notChecked),
      this.checks(call, place, conversationId, notChecked),
    ]);
    const tree = "unknown" in seen ? undefined : seen;
    if ("unknown" in seen) notChecked.unshift(`Git: ${seen.unknown}.`);
    if (place.assumed) notChecked.push(place.assumed);
    if (tree && tree.dirtyCount > tree.dirty.length)
      notChecked.push(`Dirty files after the first ${tree.dirty.length}.`);
    if (tree?.hasSubmodules) notChecked.push("Uncommitted edits inside submodules.");
    const kept = held.filter(({ row }) => !row.throw_away);
    const changes = await Promise.all(kept.map(({ row }) => privateChangesOf(this.device, row.session_id)));
    notChecked.push(...changes.flatMap(({ count, line }) => (count === undefined && line) || []));
    const maskOrNull = (text: string | null | undefined) => (text ? mask(text) : null);
    const observed: Observed = {
      device: git.deviceName,
      worktree: tree?.worktree ?? folder,
      branch: maskOrNull(tree?.branch),
      commit: tree?.commit ?? null,
      operation: tree?.operation ?? null,
      remote: maskOrNull(tree?.remote && withoutCredentials(tree.remote)),
      dirty_files: fitting(tree?.dirty.map(({ path }) => path) ?? [], LIST_CHARACTERS).map(mask),
      dirty_file_count: tree?.dirtyCount ?? null,
      unpushed_commits: tree?.unpushedCommits ?? null,
      sessions: kept.map(({ row, outline }, index) => ({
        session_id: row.session_id,
        name: maskOrNull(row.name),
        state: outline.state,
        variables: variableNames(outline),
        checkpoint_at: outline.checkpointAt,
        private_changes: changes[index]?.count || undefined,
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
      git: place.isRemote
        ? lookUpApart(
            git,
            this.device,
            kept.map(({ row, outline }) => ({ id: row.session_id, workdir: outline.workdir })),
          )
        : git,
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
        // A throw-away session matters only while its run is still going.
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

  private async checks(
    call: Call,
    place: CallOrigin,
    conversationId: string,
    notChecked: string[],
  ): Promise<Check[]> {
    const found = await Promise.all([
      this.checksInRuns(call, conversationId),
      place.checks(notChecked).catch((error) => {
        notChecked.push(`Commands run outside Sessionwell: ${messageOf(error)}`);
        return [];
      }),
    ]);
    return latestChecks(found.flat());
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
}

/** On a team server the worktree is on a laptop and the workdirs are not, and a prompt may name a path in either. */
export function lookUpApart(
  laptop: GitDevice,
  device: Device,
  sessions: { id: string; workdir: string }[],
): Pick<GitDevice, "lookUp"> {
  const mayBeInAWorkdir = async (path: string) => {
    for (const { id, workdir } of sessions) {
      const whole = resolve(workdir, path);
      if (!isWithin(whole, workdir)) continue;
      const mayExist = await device.listFiles(id, relative(workdir, whole), undefined, 1).then(
        () => true,
        (error) => asRefusal(error).code !== "not_found",
      );
      if (mayExist) return true;
    }
    return false;
  };
  return {
    async lookUp(worktree, folders, names) {
      const found = await laptop.lookUp(
        worktree,
        folders.filter((folder) => !sessions.some(({ workdir }) => workdir === folder)),
        names,
      );
      const paths = [...found.paths];
      for (const path of names.paths)
        if (!paths.includes(path) && (await mayBeInAWorkdir(path))) paths.push(path);
      return { ...found, paths };
    },
  };
}
