/**
 * Works out what a server lacks of a transcript from the mark that the server keeps with it. A mark holds
 * digests of what was sent, so it stays true if either side's database is replaced.
 */
import * as z from "zod";
import { attempt } from "../../../core/errors.ts";
import { agentNamed } from "../../../features/watch/agents/registry.ts";
import type { Summary } from "../../../features/watch/transcripts/summary.ts";
import { LATER_ITEM_KINDS, type PricedResponse } from "../wire.ts";
import { summaryWithoutText } from "../without-text.ts";
import { digestOf, type ItemHead, type Listed, type LocalList } from "./local-list.ts";
import { mayQuotePrompt } from "./prompt-titles.ts";

const MOST_OPEN_COMMANDS = 100;
// The latest responses can still grow, or have another sorted in between.
const SETTLED_AFTER_SECONDS = 10;
const ITEM_OVERHEAD_BYTES = 60;

/** The start of a list: how many entries, and their digest. */
const prefix = z.tuple([z.int().min(0), z.string()]);
const markShape = z.object({
  /** The transcript's stamp, set once that state of it has been sent whole. */
  stamp: z.string().optional(),
  items: prefix,
  /** The indexes of the sent items that are commands with no outcome yet. */
  open: z.array(z.int().min(0)).max(MOST_OPEN_COMMANDS),
  responses: prefix,
  settled: prefix,
});
type Mark = z.infer<typeof markShape>;
type Prefix = z.infer<typeof prefix>;

export interface BatchBudget {
  bytes: number;
  records: number;
}

export class Deltas {
  /** Whether the server is of release 0.1.0. All is sent again once it is not, since it has dropped the models. */
  isForFirstRelease = false;

  constructor(
    private readonly list: LocalList,
    private readonly sendsText: boolean,
  ) {}

  isSent(listed: Listed, mark: string | undefined): boolean {
    return mark?.startsWith(`{"stamp":"${this.stampOf(listed)}"`) === true;
  }

  /**
   * The next part to send: as much as fits, and always something. Undefined if the transcript has just been
   * removed.
   */
  async next(listed: Listed, held: string | undefined, room: BatchBudget): Promise<object | undefined> {
    const { transcript_id, session_id, key } = listed;
    const row = await this.list.row(transcript_id);
    if (!row?.summary) return undefined;
    const heads = (await this.list.itemHeads(transcript_id)).filter(
      ({ kind }) => !this.isForFirstRelease || !LATER_ITEM_KINDS.includes(kind),
    );
    const responses = await this.list.responses(transcript_id);
    const itemKeys = heads.map((head) => [head.kind, head.key, head.bytes]);
    const prefixOf = (list: unknown[], count: number): Prefix => [
      count,
      digestOf([row.inode, session_id, this.sendsText, this.isForFirstRelease, list.slice(0, count)]),
    ];
    const holds = (list: unknown[], [count, digest]: Prefix) =>
      count <= list.length && prefixOf(list, count)[1] === digest;

    const read = markShape.safeParse(attempt(() => JSON.parse(held ?? ""))).data;
    const isSound =
      read &&
      holds(itemKeys, read.items) &&
      holds(responses, read.settled) &&
      read.responses[0] <= responses.length;
    const mark = isSound ? read : undefined;
    const firstItem = mark?.items[0] ?? 0;
    const firstResponse = mark ? (holds(responses, mark.responses) ? mark.responses : mark.settled)[0] : 0;

    const responsesEnd = Math.min(responses.length, firstResponse + room.records);
    const itemsEnd = this.sendsText
      ? endOfFitting(heads, firstItem, { ...room, records: room.records - (responsesEnd - firstResponse) })
      : heads.length;
    const isWhole = responsesEnd === responses.length && itemsEnd === heads.length;
    const sent = this.sendsText ? heads.slice(0, itemsEnd) : [];
    const next: Mark = {
      stamp: isWhole ? this.stampOf(listed) : undefined,
      items: prefixOf(itemKeys, itemsEnd),
      open: sent
        .flatMap(({ kind, detail }, at) => (kind === "command" && !detail ? [at] : []))
        .slice(-MOST_OPEN_COMMANDS),
      responses: prefixOf(responses, responsesEnd),
      settled: prefixOf(responses, settledAmong(responses.slice(0, responsesEnd))),
    };
    const due = responses.slice(firstResponse, responsesEnd);
    const summary: Summary = JSON.parse(row.summary);
    const { custom } = summary.titles;
    const isInDoubt = !this.sendsText && custom && agentNamed(row.agent).titles;
    const isText = isInDoubt && mayQuotePrompt(custom, await this.list.prompts(session_id));
    summary.titles.custom = listed.title ?? (isText ? undefined : custom);
    // The title of a handoff that was resumed here is in no transcript. It can be the start of a prompt.
    if (this.sendsText && listed.shownTitle && !Object.values(summary.titles).includes(listed.shownTitle))
      summary.titles.custom = listed.shownTitle;
    return {
      key,
      session_id,
      agent: row.agent,
      mark: JSON.stringify(next),
      is_fresh: !mark,
      is_present: row.present === 1,
      changed_ms: Math.max(0, row.mtime_ms),
      precedence: row.precedence,
      first_response: row.first_response,
      summary: this.sendsText ? { ...summary, own: undefined } : summaryWithoutText(summary),
      items: await this.list.items(sent.slice(firstItem)),
      responses: due.map((response) => response.slice(0, 6)),
      pricing: due.map((response) => response.slice(6)),
      outcomes: (mark?.open ?? []).flatMap((at) =>
        sent[at]?.detail ? [[sent[at].key, sent[at].detail]] : [],
      ),
    };
  }

  private stampOf({ stamp }: Listed): string {
    return `${stamp}${this.sendsText ? "t" : "f"}${this.isForFirstRelease ? "1" : ""}`;
  }
}

function endOfFitting(heads: ItemHead[], first: number, { bytes, records }: BatchBudget): number {
  let [end, used] = [first, 0];
  for (const head of heads.slice(first, first + records)) {
    if (used >= bytes) break;
    used += head.bytes + head.key.length + ITEM_OVERHEAD_BYTES;
    end++;
  }
  return end;
}

function settledAmong(responses: PricedResponse[]): number {
  const latest = responses.at(-1)?.[5] ?? 0;
  return responses.findLastIndex((response) => (response[5] ?? 0) < latest - SETTLED_AFTER_SECONDS) + 1;
}
