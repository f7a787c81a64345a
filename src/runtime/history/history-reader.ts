/** Reads a page of a session's history from its folder. It runs in the server, and needs no supervisor. */

import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { attempt } from "../../core/errors.ts";
import { MB, sentences } from "../../core/text.ts";
import { pacer } from "../../core/timing.ts";
import type { HistoryPage, HistoryQuery, HistoryRun } from "../../device/history.ts";
import { VERDICTS } from "../../device/runs.ts";
import type { ValueMask } from "../../infra/masking/value-mask.ts";
import type { RunEffects } from "../../workers/protocol.ts";
import { outputLogsIn } from "../output/output-logs.ts";
import { withMaskedTexts } from "../output/rich-log.ts";
import { DamagedIndex, INDEX_FILE, RunIndex, replay } from "./run-index.ts";
import { type Ended, type Mark, RunLog, type Submitted } from "./run-log.ts";
import { type OutputsSoFar, RunOutputs } from "./run-outputs.ts";

const PAGE_CHARACTERS = 4 * MB;
const GAPS = {
  damaged: "The history is damaged on the disk, so it may lack some runs, or their verdicts or fates.",
  unrecorded: "The history lacks the session's earliest runs, which release 0.1.0 did not keep.",
};

const name = z.string().max(200);
// An imported history is a stranger's file.
const submitted = z.object({
  id: z.string().regex(/^run_[0-9a-z]{32}$/),
  number: z.int(),
  language: z.string().regex(/^[a-z0-9]{1,20}$/),
  code: z.string(),
  stdin: z.string().optional(),
  restart: z.boolean().optional(),
  submittedAt: z.iso.datetime(),
  by: z
    .object({ via: z.enum(["mcp", "command", "page"]), conversation: name, person: name.optional() })
    .optional(),
  cut: z.boolean().optional(),
});
const ended = z.looseObject({
  verdict: z.enum(VERDICTS),
  duration_ms: z.number(),
  blocked: z.object({ what: z.string(), remedy: z.string() }).optional(),
  installed: z
    .array(z.object({ name: z.string(), version: z.string(), replaced: z.string().optional() }))
    .optional(),
  files: z.array(z.string()).optional(),
  remark: z.string().optional(),
});

export interface StoredRun {
  place: number;
  run: Submitted;
  /** Absent while the run is queued or running. */
  end?: Ended | undefined;
  mark: Mark;
}

export interface HistorySource {
  folder: string;
  mask: ValueMask;
  /** How many places the index has, where a supervisor vouches for it. */
  places: number | undefined;
  /** The runs that the journal has, for a history that is behind it. */
  journalRuns: Pick<StoredRun, "run" | "end">[];
  /** Of the run that the query names, while it runs. */
  soFar?: OutputsSoFar | undefined;
}

export async function readHistory(source: HistorySource, query: HistoryQuery): Promise<HistoryPage> {
  const { folder, places } = source;
  const log = new RunLog(folder);
  const fd = places === undefined ? undefined : attempt(() => openSync(join(folder, INDEX_FILE), "r"));
  try {
    if (places !== undefined && fd !== undefined)
      return await new PageReader(source, RunIndex.inFile(log, places, fd), []).read(query);
  } catch (error) {
    if (!(error instanceof DamagedIndex)) throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
  const known = new Set<string>();
  const { rows } = replay(log, ({ id }) => known.add(id));
  const later = source.journalRuns.slice(
    source.journalRuns.findLastIndex(({ run }) => known.has(run.id)) + 1,
  );
  return new PageReader(source, RunIndex.inMemory(log, rows), later).read(query);
}

class PageReader {
  private readonly gaps = new Set<string>();
  private readonly pace = pacer();

  constructor(
    private readonly source: HistorySource,
    private readonly index: RunIndex,
    private readonly later: HistorySource["journalRuns"],
  ) {}

  private get count(): number {
    return this.index.count + this.later.length;
  }

  async read(query: HistoryQuery): Promise<HistoryPage> {
    const { folder, mask, soFar } = this.source;
    const outputs = new RunOutputs(outputLogsIn(folder), this.index, mask);
    const runs: HistoryRun[] = [];
    let characters = 0;
    let next: string | undefined;
    for (const place of await this.candidates(query)) {
      await this.pace();
      const stored = this.at(place, (run) => this.matches(run, query));
      if (!stored) continue;
      if (runs.length >= query.most || characters > PAGE_CHARACTERS) {
        next = String(runs.at(-1)?.place ?? place + 1);
        break;
      }
      const run = describe(stored, mask);
      if (stored.end && query.withOutputs) Object.assign(run, outputs.of(place, stored.end));
      else if (stored.end && query.withLastWords) Object.assign(run, outputs.lastWordsOf(stored.end));
      else if (soFar) run.outputs = outputs.soFar(place, soFar);
      characters += JSON.stringify(run).length;
      runs.push(run);
      if (query.runId) break;
    }
    if (query.runId && runs.length === 0) await this.findGaps();
    return { runs, next, note: sentences(...this.gaps) };
  }

  /** A run that was not found may lie behind a damaged row or line. */
  private async findGaps(): Promise<void> {
    for (const place of countDown(this.index.count, 0)) {
      await this.pace();
      if (!this.index.rowAt(place).run) this.at(place);
    }
  }

  /** The places to look at, newest first. */
  private async candidates({ runId, variable, cursor }: HistoryQuery): Promise<Iterable<number>> {
    const before = Math.min(this.count, cursor === undefined ? this.count : Number(cursor) || 0);
    if (variable !== undefined) {
      const places = await this.placesThatMade(variable);
      return places.filter((place) => place < before).reverse();
    }
    if (runId === undefined) return countDown(before, 0);
    return [...countDown(this.count, this.index.count), ...this.index.placesOf(runId)];
  }

  private async placesThatMade(variable: string): Promise<number[]> {
    const { runsThatMade } = await import("./lineage/pick.ts");
    const runs: (HistoryRun & Pick<Ended, "effects">)[] = [];
    for (let place = 0; place < this.count; place++) {
      await this.pace();
      const stored = this.at(place);
      if (stored)
        runs.push({ ...describe(stored, this.source.mask), stdin: undefined, effects: stored.end?.effects });
    }
    return runsThatMade(variable, runs).map(({ place }) => place);
  }

  /** Only masked code is searched, or a search could spell a granted value out. */
  private matches({ id, code }: Submitted, { runId, text }: HistoryQuery): boolean {
    if (runId !== undefined && id !== runId) return false;
    // A letter's lower case can depend on its place in the word, as a sigma's does.
    return !text || this.source.mask.text(code).toUpperCase().includes(text.toUpperCase());
  }

  private at(place: number, isWanted = (_run: Submitted) => true): StoredRun | undefined {
    const { index } = this;
    const late = this.later[place - index.count];
    if (late) return isWanted(late.run) ? { place, ...late, mark: "standing" } : undefined;
    const row = index.rowAt(place);
    if (row.mark === "hidden") return undefined;
    if (row.isInDoubt) this.gaps.add(GAPS.damaged);
    const found = index.runOf(row);
    if (found && !isWanted(found)) return undefined;
    if (found?.isSalvaged) this.gaps.add(GAPS.damaged);
    const run = submitted.safeParse(found).data;
    const end = ended.safeParse(index.endOf(row)).data;
    if (!run || (row.end && !end)) this.gaps.add(row.mark === "unrecorded" ? GAPS.unrecorded : GAPS.damaged);
    return run && { place, run, end: end ?? (row.end && UNKNOWN_END), mark: row.mark };
  }
}

const UNKNOWN_END: Ended = {
  verdict: "RTE",
  duration_ms: 0,
  remark: "The history is damaged, so this run's verdict and outputs are not known.",
};

function* countDown(from: number, to: number): Generator<number> {
  for (let place = from - 1; place >= to; place--) yield place;
}

/** Texts are masked again, since a value may have been granted after they were stored. */
function describe({ place, run, end, mark }: StoredRun, mask: ValueMask): HistoryRun {
  const { id, submittedAt, code, stdin, ...rest } = run;
  return {
    run_id: id,
    place,
    ...rest,
    code: mask.text(code),
    stdin: stdin && mask.text(stdin),
    submitted_at: submittedAt,
    duration_ms: end?.duration_ms ?? null,
    state: end ? "finished" : "running",
    verdict: end?.verdict ?? null,
    fate: mark === "undone" || mark === "lost" ? mark : undefined,
    blocked: withMaskedTexts(end?.blocked, mask),
    installed: end?.installed,
    files: withMaskedTexts(end?.files, mask),
    writes: withMaskedTexts((end?.effects as RunEffects | undefined)?.writes, mask),
  };
}
