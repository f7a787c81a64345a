/** Decides, for every kind of export, which runs are run again and as what. */
import { shellWord } from "../../../core/text.ts";
import type { HistoryRun } from "../../../device/history.ts";
import { keepsState, workerOf } from "../../../workers/languages.ts";
import { programFor, RUN_ONCE, type RunOnceLanguage } from "../../../workers/run-once.ts";
import { type Carried, LATER, type Places } from "../setup/first-cell.ts";
import { forIPython } from "./magics.ts";
import { MissingNames } from "./missing-names.ts";
import { redirection } from "./real-paths.ts";
import type { Source } from "./source.ts";

/** A run that is shown, and not run again. */
export interface TextStep {
  run: HistoryRun;
  why: string;
}

export interface CodeStep {
  run: HistoryRun;
  /** A whole program has become the shell code that builds and runs it. */
  language: "python3" | "bash" | "node" | "typescript";
  /** Its real paths lead into the scratch copy. */
  code: string;
  /** It failed in the session, or may end with an exit, which Jupyter counts as a failure. */
  mayFail: boolean;
  /** It may use a name that only a text step set, and so fail in the export alone. */
  mayLack: boolean;
  /** The imports of text steps that it needs. */
  imports: string[];
  restarts: string[];
  /** The files to put in place first, since a file tool changed them before this run. */
  copies: [from: string, to: string][];
  /** Set where the standard input must be changed first. */
  stdin: string | undefined;
}

export type Step = TextStep | CodeStep;

export const isCode = (step: Step): step is CodeStep => "code" in step;

const STOPPED = {
  TLE: "it timed out",
  CANCELLED: "it was cancelled",
  MLE: "it ran out of memory",
  OLE: "it passed the limit on output or disk",
};
const ENDS_THE_PROCESS = /\bos\.(_exit|abort)\(/;
const EXITS = /\b(exit|quit)\(|\bSystemExit\b|\bparse_args\(|\bunittest\.main\(/;
const READS_INPUT = /\binput\(|\bstdin\b/;
const DEFINED = /^(?:async def|def|class) (\w+)/gm;
const MEMORY_MB = 2048;

/** Release 0.1.0 stored a short run's code whole. */
export function isCutShort({ cut, code }: Pick<HistoryRun, "cut" | "code">): boolean {
  return Boolean(cut) && code.endsWith("…");
}

export function whyNotRun({
  state,
  verdict,
  cut,
  blocked,
  fate,
  code,
  language,
}: HistoryRun): string | undefined {
  if (state === "running") return "it had not ended";
  if (isCutShort({ cut, code })) return "an earlier release of Sessionwell kept only the start of its code";
  if (verdict && verdict !== "OK" && verdict !== "RTE") return STOPPED[verdict];
  if (blocked) return `it was blocked by ${blocked.what}`;
  if (fate === "lost") return "a crash lost what it did";
  if (language === "python3" && verdict !== "OK" && ENDS_THE_PROCESS.test(code)) return "it ended its worker";
  return undefined;
}

export function stepsOf({
  runs,
  inputs,
  ...source
}: Pick<Source, "runs" | "places" | "earlierWorkdirs" | "programs"> & { inputs: Carried }): Step[] {
  const { places } = source;
  const redirect = redirection(source);
  const exiting = new Set<string>();
  const used = new Set<string>();
  const names = new MissingNames();
  const waiting = new Map(Object.entries(inputs.later));
  const top = `${places.scratch}/latest`;
  let restarts: string[] = [];
  let input: string | undefined;
  return runs.map((run): Step => {
    // A restart holds even where its own run is not run again.
    if (run.restart && used.delete(workerOf(run.language))) restarts.push(workerOf(run.language));
    const why = whyNotRun(run);
    const isPython = run.language === "python3";
    if (isPython && run.restart) names.restart();
    if (why && isPython && !run.fate) names.skip(run.code, !isCutShort(run));
    if (why) return { run, why };
    const { imports, mayLack } = isPython ? names.run(run.code) : { imports: [], mayLack: false };
    const given = redirect(run.code.replace(/^\ufeff/, ""));
    const exits =
      isPython && (EXITS.test(given) || given.match(/\w+(?=\()/g)?.some((name) => exiting.has(name)));
    if (exits) for (const [, name = ""] of given.matchAll(DEFINED)) exiting.add(name);
    const stdin = run.stdin ?? (input || (input === undefined && READS_INPUT.test(given)) ? "" : undefined);
    const due = [...waiting].filter(([, sinceMs]) => sinceMs <= Date.parse(run.submitted_at));
    for (const [path] of due) waiting.delete(path);
    const step: CodeStep = {
      run,
      ...(keepsState(run.language)
        ? { language: run.language, code: isPython ? forIPython(given) : given }
        : { language: "bash", code: programCell(run.language as RunOnceLanguage, given, places) }),
      mayFail: run.verdict !== "OK" || Boolean(exits) || mayLack,
      mayLack,
      imports: run.verdict === "OK" ? imports : [],
      restarts,
      copies: due.map(([path]) => [`${top}/${LATER}/${path}`, `${top}${places.workdir}/${path}`]),
      stdin,
    };
    if (keepsState(run.language)) used.add(workerOf(run.language));
    [restarts, input] = [[], stdin ?? input];
    return step;
  });
}

function programCell(language: RunOnceLanguage, code: string, { scratch, workdir }: Places): string {
  const folder = `${scratch}/latest${workdir}`;
  const { files, compile, run } = programFor(language, code, "/TOOL", folder, MEMORY_MB);
  const word = (text: string) =>
    text === "/TOOL"
      ? (RUN_ONCE[language].tools[0] ?? "")
      : text
          .replace(/^\/java$/, "java")
          .split("$BUILD")
          .map((part) => part && shellWord(part))
          .join('"$BUILD"');
  return [
    "(",
    // Without a template, Apple's mktemp passes over TMPDIR.
    'BUILD=$(mktemp -d "$TMPDIR/build.XXXXXX")',
    ...Object.entries(files).map(([name, text]) => `cat >"$BUILD"/${shellWord(name)} ${hereDocument(text)}`),
    ...(compile ? [`cd "$BUILD" && ${compile.map(word).join(" ")} || exit`] : []),
    `cd ${shellWord(folder)} && ${run.map(word).join(" ")}`,
    ")",
  ].join("\n");
}

/** A shell's here-document that no line of the text can end. */
export function hereDocument(text: string, descriptor = ""): string {
  let end = "END_OF_CODE";
  while (text.includes(end)) end += "_";
  return `${descriptor}<<'${end}'\n${text.replace(/\n$/, "")}\n${end}`;
}
