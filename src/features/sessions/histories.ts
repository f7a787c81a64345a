import type { Call } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { sessionOfRun } from "../../core/ids.ts";
import { cursorAfter, keyAfter, toPage } from "../../core/paging.ts";
import { counted, fitting, quote, sentences, shorten } from "../../core/text.ts";
import type { Parsed, Returned } from "../../core/tool.ts";
import type { Device } from "../../device/device.ts";
import type { HistoryRun } from "../../device/history.ts";
import type { historyInput, historyOutput } from "./history-tools.ts";
import { runPage } from "./run-pages.ts";
import type { Sessions } from "./sessions.ts";
import { undoPointsOf } from "./undoable.ts";

const CODE_IN_A_LIST = 4000; // @limit historyCodeCharacters
const FILES_IN_A_LIST = 5;
const FILES_FOR_A_MODEL = 1500; // @limit historyFileCharacters
/** More of the shortest runs than fit in a reply. */
const RUNS_THAT_FIT = 45;

type Input = Parsed<typeof historyInput>;
type Result = Returned<typeof historyOutput>;
type UndoableAmong = (runs: HistoryRun[]) => Promise<Set<string>>;

declare module "../../core/tool.ts" {
  interface Services {
    histories: Histories;
  }
}

/** Gives a session's history in pages that suit a model. */
export class Histories {
  constructor(
    private readonly sessions: Sessions,
    private readonly device: Device,
  ) {}

  async read(call: Call, input: Input): Promise<Result> {
    const session = await this.sessions.use(call, input.session_id);
    const undoableAmong: UndoableAmong = async (runs) => {
      const holders = new Set(runs.flatMap(({ run_id }) => sessionOfRun(run_id) ?? []));
      const lists = [...holders].map((id) =>
        undoPointsOf(this.device, this.sessions, call, session, id, false),
      );
      return new Set((await Promise.all(lists)).flat());
    };
    return input.run_id === undefined
      ? this.list(input, undoableAmong)
      : this.one(call, input, input.run_id, undoableAmong);
  }

  private async list(input: Input, undoableAmong: UndoableAmong): Promise<Result> {
    const { session_id, query, variable, page_size } = input;
    const list = `history ${session_id}`;
    const { runs, next, note } = await this.device.readHistory(session_id, {
      text: query,
      variable,
      cursor: positionIn(list, input)?.toString(),
      most: page_size || RUNS_THAT_FIT,
      withOutputs: false,
      withLastWords: true,
    });
    const undoable = await undoableAmong(runs);
    const fetched = runs.map((run) => ({ key: String(run.place), row: listed(run, undoable) }));
    const { rows, next_cursor } = toPage(list, input, fetched);
    return {
      session_id,
      runs: rows,
      next_cursor: next_cursor ?? (next ? cursorAfter(list, next) : null),
      note,
    };
  }

  private async one(call: Call, input: Input, runId: string, undoableAmong: UndoableAmong): Promise<Result> {
    const { session_id } = input;
    if (input.query !== undefined || input.variable !== undefined) {
      throw new Refusal(
        "validation",
        "run_id names one run, so query and variable cannot go with it.",
        "Leave out either run_id or those.",
      );
    }
    const list = `history ${session_id} ${runId}`;
    const offset = positionIn(list, input) ?? 0;
    const { runs, note } = await this.device.readHistory(session_id, { runId, most: 1, withOutputs: true });
    const [run] = runs;
    if (!run) {
      throw new Refusal(
        "not_found",
        sentences(`The session's history has no run ${quote(runId)}.`, note) ?? "",
        "Leave out run_id to list its runs.",
      );
    }
    const isForModel = call.via !== "command";
    const { pictures, next, ...page } = runPage(run, offset, isForModel);
    const created = offset === 0 ? run.files : undefined;
    const files = created && isForModel ? fitting(created, FILES_FOR_A_MODEL) : created;
    const unnamed = (created?.length ?? 0) - (files?.length ?? 0);
    pictures.forEach(call.attach);
    const conversation = run.by?.conversation;
    // Where a caller has no conversation, the history has a name for its client, which means nothing outside.
    const by = run.by && {
      person: run.by.person,
      via: run.by.via,
      conversation_id: conversation?.startsWith("conv_") ? conversation : undefined,
    };
    return {
      session_id,
      runs: [{ ...summaryOf(run, await undoableAmong(runs)), by, files, blocked: run.blocked, ...page }],
      next_cursor: next === undefined ? null : cursorAfter(list, String(next)),
      note: sentences(
        note,
        unnamed > 0 && `files leaves out at least ${counted(unnamed, "name")}.`,
        run.state === "running" && "It has not finished: run_inspect has its output so far.",
        next !== undefined && "There is more of this run: pass next_cursor as cursor, with the same run_id.",
      ),
    };
  }
}

function positionIn(list: string, input: Input): number | undefined {
  const key = keyAfter(list, input);
  return key === undefined ? undefined : Math.max(0, Number.parseInt(key, 10) || 0);
}

function summaryOf(run: HistoryRun, undoable: Set<string>) {
  const { run_id, number, language, cut, state, verdict, fate, restart, submitted_at, duration_ms } = run;
  const by = run.by && { person: run.by.person, via: run.by.via };
  const { installed, outputs_dropped } = run;
  return {
    run_id,
    number,
    language,
    cut,
    state,
    verdict,
    fate,
    undoable: undoable.has(run_id) || undefined,
    restart,
    submitted_at,
    duration_ms,
    by,
    installed,
    outputs_dropped,
  };
}

function listed(run: HistoryRun, undoable: Set<string>): Result["runs"][number] {
  return {
    ...summaryOf(run, undoable),
    code: shorten(run.code, CODE_IN_A_LIST),
    code_truncated: run.code.length > CODE_IN_A_LIST || undefined,
    files: run.files?.slice(0, FILES_IN_A_LIST),
    last_words: run.last_words,
  };
}
