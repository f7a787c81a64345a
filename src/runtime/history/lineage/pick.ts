/** Picks the runs that made a variable, by walking back from the newest run with all that is still needed. */
import { Refusal } from "../../../core/errors.ts";
import { quote } from "../../../core/text.ts";
import { keepsState, workerOf } from "../../../workers/languages.ts";
import { NeededFiles } from "./files.ts";
import { javascriptEffects } from "./javascript.ts";
import { ANYTHING, type Effects, type LineageRun, SETTINGS, storedEffects, wordsOf } from "./run.ts";
import { shellEffects } from "./shell.ts";

export type { LineageRun } from "./run.ts";

const MOST_NEAR_NAMES = 5;
const INSTALLS = /\b(?:pip3?|npm|pnpm|yarn|uv|conda|mamba)\b[^\n]{0,80}\b(?:(?:un)?install|add|ci|i|sync)\b/;
const STARTS_IN_BACKGROUND = /(?<![&>|<])&(?![&>])|\b(?:setsid|coproc)\b/;

interface Step<Run> extends Effects {
  run: Run;
  worker: string;
}

/** Takes a session's runs, oldest first, and gives those that made the variable, in any language, in the same order. */
export function runsThatMade<Run extends LineageRun>(variable: string, runs: readonly Run[]): Run[] {
  const steps = stepsOf(runs.filter((run) => run.fate !== "undone" && run.verdict !== null));
  const standing = steps.filter(({ run }) => !run.fate && keepsState(run.language));
  const sure = standing.filter((step) => makes(step, variable));
  const makers = sure.length > 0 ? sure : standing.filter((step) => mayMake(step, variable));
  const lastMakers = new Map(makers.map((step) => [step.worker, step]));
  if (lastMakers.size === 0) {
    const wasLost = steps.some((step) => isLostWork(step.run) && makes(step, variable));
    if (!wasLost) throw noSuchVariable(variable, steps, runs);
    // Whoever asks about a lost variable wants to make it again, so the lost runs count as if they stood.
    const revived = runs.map((run) => ({
      ...run,
      fate: isLostWork(run) ? undefined : run.fate,
      original: run,
    }));
    return runsThatMade(variable, revived).map(({ original }) => original);
  }

  // A restart is needed once an earlier run of its worker is, and may need earlier files in its turn.
  const restarts = new Set<Step<Run>>();
  for (;;) {
    const picked = walkBack(variable, steps, lastMakers, restarts);
    const known = restarts.size;
    const begun = new Set<string>();
    const unpicked = new Map<string, Step<Run>>();
    for (const step of steps) {
      const restart = unpicked.get(step.worker);
      if (picked.has(step)) {
        if (restart && !step.run.restart) restarts.add(restart);
        unpicked.delete(step.worker);
        begun.add(step.worker);
      } else if (step.run.restart && begun.has(step.worker)) unpicked.set(step.worker, step);
    }
    if (restarts.size === known) return steps.filter((step) => picked.has(step)).map(({ run }) => run);
  }
}

function isLostWork({ fate, verdict }: LineageRun): boolean {
  return fate === "lost" && verdict === "OK";
}

function stepsOf<Run extends LineageRun>(runs: Run[]): Step<Run>[] {
  const steps = runs.map((run) => ({ run, worker: workerOf(run.language), ...storedEffects(run) }));
  const analysers = { node: javascriptEffects, bash: shellEffects };
  for (const [worker, analyse] of Object.entries(analysers)) {
    const lives: Step<Run>[][] = [[]];
    for (const step of steps.filter((step) => step.worker === worker)) {
      if (step.run.restart) lives.push([]);
      lives.at(-1)?.push(step);
    }
    for (const life of lives) {
      const analysed = analyse(life.map(({ run }) => run));
      for (const [at, step] of life.entries()) Object.assign(step, analysed[at]);
    }
  }
  for (const step of steps) {
    const { language, effects, code } = step.run;
    if (language === "install") continue;
    if (!keepsState(language)) step.opens = [ANYTHING];
    if (language === "bash" && STARTS_IN_BACKGROUND.test(code)) step.writes = [ANYTHING];
    // Nothing was noted of an earlier release's run, or of one that was cut off with its supervisor.
    if (effects === undefined || step.run.cut) {
      const all = [ANYTHING];
      const neverRan = step.run.verdict === "CANCELLED" && !step.run.cut && !step.run.fate;
      const noted = neverRan ? [] : all;
      Object.assign(step, { reads: noted, binds: [], changes: noted, opens: noted, writes: noted });
    }
  }
  return steps;
}

function makes({ binds, changes }: Effects, variable: string): boolean {
  return !/^[@*]/.test(variable) && (binds.includes(variable) || changes.includes(variable));
}

function mayMake({ run, binds, changes }: Step<LineageRun>, variable: string): boolean {
  if (binds.includes(ANYTHING)) return true;
  // Nothing says which names a file that the shell sourced, or the rest of a cut run, has set.
  const isShortened = run.cut && run.code.endsWith("…");
  const hidesNames =
    isShortened || (run.language === "bash" && /\b(?:source|eval)\b|^[ \t]*\.\s/m.test(run.code));
  return changes.includes(ANYTHING) && (hidesNames || wordsOf(run.code).includes(variable));
}

function walkBack<Run extends LineageRun>(
  variable: string,
  steps: Step<Run>[],
  lastMakers: Map<string, Step<Run>>,
  restarts: Set<Step<Run>>,
): Set<Step<Run>> {
  const picked = new Set<Step<Run>>();
  const files = new NeededFiles();
  // A lost run's files can outlive it. What it did to variables matters only to other lost runs.
  const needs = new Map<string, { live: Set<string>; lost: Set<string> }>();
  // The variable is wanted until its last maker, also if a restart has come since.
  const wanted = new Map([...lastMakers].map(([worker, maker]) => [worker, partsOf(variable, maker, steps)]));
  for (const step of steps.toReversed()) {
    const { run, worker } = step;
    const maker = lastMakers.get(worker);
    const needed = needs.get(worker) ?? { live: new Set(wanted.get(worker)), lost: new Set<string>() };
    needs.set(worker, needed);
    const served = run.fate ? [needed.lost] : [needed.live, needed.lost];
    const isNeeded = (name: string) => served.some((names) => hasName(names, name));
    const isInstall = run.verdict === "OK" && (run.language === "install" || INSTALLS.test(run.code));
    if (
      step === maker ||
      restarts.has(step) ||
      (isInstall && picked.size > 0) ||
      step.binds.some(isNeeded) ||
      step.changes.some(isNeeded) ||
      step.writes.some((path) => files.includes(path))
    ) {
      picked.add(step);
      for (const names of served) for (const name of step.binds) if (name !== ANYTHING) names.delete(name);
      if (keepsState(run.language))
        for (const name of [...step.reads, SETTINGS]) (run.fate ? needed.lost : needed.live).add(name);
      files.add([...step.opens, ...step.writes.filter((path) => !path.startsWith("figures"))], run.code);
    }
    if (step === maker) wanted.delete(worker);
    if (run.restart) needs.delete(worker);
  }
  return picked;
}

/** A function is of use only with its globals, and a JavaScript variable changes with the objects of its group. */
function partsOf(variable: string, maker: Step<LineageRun>, steps: Step<LineageRun>[]): Set<string> {
  const refers = new Map<string, string[]>();
  for (const step of steps)
    if (step.worker === maker.worker && !step.run.fate)
      for (const name of step.binds) refers.set(name, step.refers);
  const parts = new Set([variable, ...maker.reads.filter((name) => /^@(?:objects|names) of /.test(name))]);
  for (const part of parts) for (const name of refers.get(part) ?? []) parts.add(name);
  return parts;
}

function hasName(names: Set<string>, name: string): boolean {
  return name === ANYTHING ? names.size > 0 : names.has(name) || names.has(ANYTHING);
}

function noSuchVariable(variable: string, steps: Step<LineageRun>[], runs: readonly LineageRun[]): Refusal {
  const names = new Set<string>();
  for (const { run, binds, changes } of steps.toReversed())
    if (!run.fate) for (const name of [...binds, ...changes]) if (/^[^@*_]/.test(name)) names.add(name);
  const near = [...names]
    .map((name) => ({ name, likeness: likeness(name, variable) }))
    .sort((a, b) => b.likeness - a.likeness)
    .slice(0, MOST_NEAR_NAMES)
    .map(({ name }) => name);
  const wasTakenBack = runs.some((run) => run.fate && storedEffects(run).binds.includes(variable));
  return new Refusal(
    "not_found",
    wasTakenBack
      ? `The runs that made ${quote(variable)} were undone or lost.`
      : `No run of this session made a variable ${quote(variable)}.`,
    `${near.length > 0 ? `The nearest names are ${near.join(", ")}. ` : ""}Give a variable's bare name, or search the history's code instead.`,
  );
}

/** The share of their pairs of letters that two names have in common. */
function likeness(one: string, other: string): number {
  const pairsOf = (name: string) => {
    const padded = ` ${name.slice(0, 100).toLowerCase()} `;
    return new Set(Array.from({ length: padded.length - 1 }, (_, at) => padded.slice(at, at + 2)));
  };
  const [ours, theirs] = [pairsOf(one), pairsOf(other)];
  return [...ours].filter((pair) => theirs.has(pair)).length / (ours.size + theirs.size);
}
