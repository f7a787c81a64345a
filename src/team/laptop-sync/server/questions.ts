import { setTimeout as sleep } from "node:timers/promises";
import { newToken } from "../../../core/ids.ts";
import { type Deferred, deferred, within } from "../../../core/timing.ts";
import type { Database } from "../../../infra/db/schema.ts";
import { type Answer, type Asked, answers, type Question } from "../questions.ts";
import type { LaptopKey } from "./laptop-store.ts";

/** A laptop that is awake has taken a question long before this. */
const TAKEN_WITHIN_MS = 2500;
const ANSWER_POLL_MS = 25;
const QUESTION_POLL_MS = 200;
const FORGOTTEN_AFTER_MS = 60_000;

/** A call's questions reach a laptop through the database, since its reporter may be polling another front end. */
export class Questions {
  private readonly listeners = new Set<LaptopKey & { woken: Deferred<void> }>();
  private isWatching = false;

  constructor(private readonly db: Database) {}

  /** Returns undefined unless a well-formed answer comes in time. */
  async ask<Asking extends Question>(
    { person_id, laptop_id }: LaptopKey,
    question: Asking,
    waitMs: number,
  ): Promise<Answer<Asking["kind"]> | undefined> {
    const [question_id, began] = [newToken(), performance.now()];
    const asked_at = new Date().toISOString();
    await this.db
      .insertInto("laptop_questions")
      .values({ question_id, person_id, laptop_id, asked_at, taken: 0, question: JSON.stringify(question) })
      .execute();
    this.wake({ person_id, laptop_id });
    try {
      for (;;) {
        await sleep(ANSWER_POLL_MS);
        const row = await this.db
          .selectFrom("laptop_questions")
          .select(["taken", "answer"])
          .where("question_id", "=", question_id)
          .executeTakeFirst();
        if (row?.answer)
          return answers[question.kind].safeParse(JSON.parse(row.answer)).data as Answer<Asking["kind"]>;
        if (performance.now() - began > (row?.taken ? waitMs : Math.min(waitMs, TAKEN_WITHIN_MS)))
          return undefined;
      }
    } finally {
      // Old questions, which a front end that died left behind, are deleted too.
      const longAgo = new Date(Date.now() - FORGOTTEN_AFTER_MS).toISOString();
      await this.db
        .deleteFrom("laptop_questions")
        .where((where) => where.or([where("question_id", "=", question_id), where("asked_at", "<", longAgo)]))
        .execute();
    }
  }

  /** Serves a reporter's long poll for questions. */
  async next(laptop: LaptopKey, waitMs: number, ended: AbortSignal): Promise<Asked> {
    const listener = { ...laptop, woken: deferred() };
    const wake = () => listener.woken.resolve();
    ended.addEventListener("abort", wake);
    this.listeners.add(listener);
    void this.watch();
    try {
      const waiting = await this.take(laptop);
      if (waiting.length > 0 || ended.aborted) return { questions: waiting };
      const isWoken = await within(
        waitMs,
        listener.woken.promise.then(() => true),
      );
      return { questions: isWoken && !ended.aborted ? await this.take(laptop) : [] };
    } finally {
      this.listeners.delete(listener);
      ended.removeEventListener("abort", wake);
    }
  }

  async answer(laptop: LaptopKey, question_id: string, answer: unknown): Promise<void> {
    await this.db
      .updateTable("laptop_questions")
      .set({ answer: JSON.stringify(answer ?? null) })
      .where((where) => where.and({ ...laptop, question_id }))
      .execute();
  }

  /** Ends every long poll, so that none holds up a server that is stopping. */
  release(): void {
    for (const { woken } of this.listeners) woken.resolve();
  }

  private async take(laptop: LaptopKey): Promise<Asked["questions"]> {
    const rows = await this.db
      .updateTable("laptop_questions")
      .set({ taken: 1 })
      .where((where) => where.and({ ...laptop, taken: 0 }))
      .returning(["question_id", "question"])
      .execute();
    return rows.map(({ question_id, question }) => ({ id: question_id, question: JSON.parse(question) }));
  }

  /** Wakes only the laptop's latest poll, since an earlier one may be on a connection that died in silence. */
  private wake({ person_id, laptop_id }: LaptopKey): void {
    [...this.listeners]
      .findLast((one) => one.person_id === person_id && one.laptop_id === laptop_id)
      ?.woken.resolve();
  }

  /** Polls for questions that other front ends asked. One query serves all of this front end's listeners. */
  private async watch(): Promise<void> {
    if (this.isWatching) return;
    this.isWatching = true;
    while (this.listeners.size > 0) {
      await sleep(QUESTION_POLL_MS, undefined, { ref: false });
      const open = this.db
        .selectFrom("laptop_questions")
        .select(["person_id", "laptop_id"])
        .where("taken", "=", 0);
      for (const laptop of await open.execute().catch(() => [])) this.wake(laptop);
    }
    this.isWatching = false;
  }
}
