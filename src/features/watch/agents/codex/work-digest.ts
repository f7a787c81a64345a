import { resolve } from "node:path";
import { Digest, LONGEST_COMMAND, LONGEST_DETAIL, MOST_TODOS } from "../../transcripts/digest.ts";
import { countOf, idOf, type Loose, objectOf, objectsOf, textOf } from "../../transcripts/loose.ts";
import { namesIds } from "../../transcripts/searched-calls.ts";
import { safe, safeLine } from "../../transcripts/words.ts";
import {
  answersIn,
  callsIn,
  commandLine,
  detailOf,
  exitOutcome,
  outcomeIn,
  patchedFiles,
  questionsIn,
  SHELL,
} from "./tool-calls.ts";
import { textIn } from "./words.ts";

const MOST_OPEN_CALLS = 50;
const MOST_OF_A_CALL = 200; // @limit codexPartsOfACall
const LONGEST_PATH = 4096;

/** A call that has had no output yet. */
interface OpenCall {
  id: string;
  /** The key of the command that the output tells of. */
  command?: string | undefined;
  /** A script's commands and a patch's files, which are kept only if no event reports them. */
  scripted: string[];
  files: string[];
  /** Whether the output may tell of a session, a run or a commit. */
  hasIds: boolean;
  /** False also where a script passes its code in a variable, which only the call's event shows. */
  hasCode: boolean;
  /** What the person is asked, apart from secrets. */
  questions: [id: string, text: string][];
}

/** The part of the digest that follows tool calls. Which of a call's events Codex stores depends on its release. */
export abstract class WorkDigest extends Digest {
  private readonly isLaterSegment = this.summary.lastAt !== undefined;
  /** The commands that an earlier segment may have stored, whose outcomes must also come as late ones. */
  private readonly restated = new Set<string>();

  private get work(): { open: OpenCall[]; background: [process: string, command: string][] } {
    this.summary.own ??= {};
    this.summary.own.work ??= { open: [], background: [] };
    return this.summary.own.work as WorkDigest["work"];
  }

  /** Takes what the person answered to a call's questions. */
  protected abstract addAnswer(key: string, words: string): void;

  protected addCall(payload: Loose): void {
    const id = idOf(payload.call_id);
    const calls = callsIn(payload);
    const [first] = calls;
    if (!id || !first) return;
    const commands = calls
      .flatMap(({ name, input }) => (name === SHELL && textOf(input.command)) || [])
      .slice(0, MOST_OF_A_CALL)
      .map((command) => safe(command, LONGEST_COMMAND));
    const files = calls
      .flatMap(patchedFiles)
      .slice(0, MOST_OF_A_CALL)
      .map((path) => this.pathOf(path));
    const hasIds = calls.some(({ name }) => name === SHELL || name === "write_stdin" || namesIds(name));
    const hasCode = calls.some(({ input }) => textOf(input.code));
    const open: OpenCall = {
      id,
      scripted: payload.name === "exec" ? commands : [],
      files,
      hasIds,
      hasCode,
      questions: questionsIn(first),
    };
    for (const [index, { name, input }] of calls.slice(0, MOST_OF_A_CALL).entries())
      this.keepCell(`${id}.${index}`, name, { ...input, patch: input.command ?? input.input });
    if (commands[0] && payload.name !== "exec") {
      this.keep("command", id, commands[0]);
      open.command = id;
    } else if (first.name === "write_stdin")
      open.command = this.work.background.find(
        ([process]) => process === `${countOf(first.input.session_id)}`,
      )?.[1];
    this.work.open = [...this.work.open, open].slice(-MOST_OPEN_CALLS);
    const detail = safeLine(detailOf(first), LONGEST_DETAIL);
    this.beginTool(id, { name: safeLine(first.name, 100), detail, isSubagents: !this.summary.isMain });
    for (const { name, input } of calls) if (name === "update_plan") this.setPlan(input);
  }

  protected addOutput({ call_id, output }: Loose): void {
    const { work } = this;
    const call = work.open.find(({ id }) => id === call_id);
    this.endTool(idOf(call_id) ?? "");
    if (!call) return;
    const answers = call.questions.length > 0 && answersIn(output, call.questions);
    if (answers) this.addAnswer(call.id, answers);
    work.open = work.open.filter((other) => other !== call);
    if (call.hasIds) this.keepIds(textIn(output));
    if (!call.command && call.scripted.length + call.files.length === 0) return;
    const { outcome, process } = outcomeIn(output);
    if (call.command && outcome) this.endCommand(call.command, outcome);
    if (call.command === call.id && process) {
      work.background.push([process, call.id]);
      work.background = work.background.slice(-MOST_OPEN_CALLS);
    }
    // A command that outlives its script is reported when it ends.
    const isReportedLater = this.summary.own?.isPaginated && (outcome ?? "ok") === "ok";
    for (const [index, command] of isReportedLater ? [] : call.scripted.entries())
      this.keep("command", `${call.id}.${index}`, command, (call.scripted.length === 1 && outcome) || null);
    if (outcome === "ok" || /^(Success\.|Script completed)/.test(textIn(output)))
      for (const file of call.files) this.keep("file", file, file);
  }

  protected addEndedCommand(id: string | undefined, ended: Loose): void {
    const { command, status, exit_code, source } = ended;
    this.keepIds(textOf(ended.aggregated_output) ?? "");
    // A poll of a process is no new command.
    if (!id || source === "unified_exec_interaction") return;
    if (this.isLaterSegment && !this.items.has(`command ${id}`)) this.restated.add(id);
    this.keep("command", id, safe(commandLine(command), LONGEST_COMMAND));
    this.endCommand(id, status === "declined" ? "denied" : exitOutcome(exit_code));
    for (const call of this.work.open) {
      if (call.command === id) call.command = undefined;
      call.scripted = [];
    }
  }

  protected override endCommand(key: string, outcome: string): void {
    super.endCommand(key, outcome);
    if (this.restated.has(key)) this.lateOutcomes.push([key, outcome]);
  }

  protected addEndedMcpCall(id: string, { tool, arguments: input }: Loose, result: Loose): void {
    const name = textOf(tool) ?? "";
    if (!this.work.open.some(({ hasCode }) => hasCode)) this.keepCell(id, name, objectOf(input));
    if (namesIds(name)) this.keepIds(textIn(result.content));
  }

  protected addEndedPatch({ changes, status, success }: Loose): void {
    for (const call of this.work.open) call.files = [];
    if (status !== "completed" && success !== true) return;
    for (const [path, change] of Object.entries(objectOf(changes)))
      for (const file of [path, textOf(objectOf(change).move_path) ?? path].map((one) => this.pathOf(one)))
        this.keep("file", file, file);
  }

  /** Ends the calls that a turn leaves open. */
  protected dropCalls(): void {
    for (const { id, command } of this.work.open) if (command === id) this.endCommand(id, "interrupted");
    this.work.open = [];
    this.summary.pending = {};
  }

  private setPlan(input: Loose): void {
    const steps = objectsOf(input.plan ?? input.parts).filter(({ step }) => textOf(step));
    // A script may compute its plan, and then nothing is known of it.
    if (steps.length === 0 && !input.plan) return;
    this.summary.todos = steps
      .filter(({ status }) => status !== "completed")
      .slice(0, MOST_TODOS)
      .map(({ step, status }) => ({
        text: safeLine(String(step), LONGEST_DETAIL),
        status: status === "in_progress" ? status : "pending",
      }));
  }

  private pathOf(path: string): string {
    const { cwd } = this.summary;
    return safe(cwd?.startsWith("/") ? resolve(cwd, path) : path, LONGEST_PATH);
  }
}
