import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { asRefusal, type Refusal } from "../../../core/errors.ts";
import type { OwnMachine } from "../../../features/watch/source.ts";
import { type Asked, asked, question } from "../questions.ts";
import type { Answerer } from "./answerer.ts";
import type { Sender, Sent } from "./sender.ts";
import { Interruption, type ServerLink } from "./server-link.ts";

const ROUND_MS = 1000;
// With thousands of transcripts, looking every second would drain a battery.
const REST = { perMsOfWork: 50, longestMs: 5000 };
const MOST_ANSWERS_AT_ONCE = 8;
const RETRY_MS = { first: 250, longest: 10_000 };
const GOODBYE_MS = 2000;
// Without this pause, a server that answers a long poll at once would keep the laptop busy.
const LEAST_POLL_MS = 100;

export interface Listener {
  /** Called after the first round, and after the first that follows each outage. */
  connected(sent: Sent): void;
  /** Called when sending fails, once for each reason. */
  interrupted(reason: Refusal): void;
}

export class Reporter {
  constructor(
    private readonly link: ServerLink,
    private readonly machine: OwnMachine,
    private readonly sender: Sender,
    private readonly answerer: Answerer,
  ) {}

  async once(): Promise<Sent> {
    const never = new AbortController().signal;
    // The greeting comes first, so that a bad token shows before a long first index.
    await this.sender.greet(never);
    return this.sender.send((await this.machine.look()).live, never);
  }

  /** Syncs until `ending` aborts, or the server refuses for good. */
  async run(ending: AbortController, listener: Listener): Promise<void> {
    const answering = this.answerQuestions(ending.signal);
    try {
      await this.sendRounds(ending.signal, listener);
    } finally {
      ending.abort();
      await answering;
    }
    await this.link.post("goodbye", {}, z.unknown(), AbortSignal.timeout(GOODBYE_MS)).catch(() => {});
  }

  private async sendRounds(ended: AbortSignal, listener: Listener): Promise<void> {
    let state: string | undefined;
    for (let failures = 0; !ended.aborted; ) {
      const before = process.cpuUsage();
      let hasSent = false;
      try {
        await this.sender.greet(ended);
        const sent = await this.sender.send((await this.machine.look(ROUND_MS)).live, ended);
        if (state !== "connected") listener.connected(sent);
        [state, failures, hasSent] = ["connected", 0, sent.sessions_sent > 0];
      } catch (error) {
        if (ended.aborted) return;
        const reason = asRefusal(error);
        // A busy database or a full disk on this machine may pass too, so it is retried.
        if (!(reason instanceof Interruption) && !["timeout", "resource_exhausted"].includes(reason.code))
          throw error;
        if (state !== reason.message) listener.interrupted(reason);
        [state, failures] = [reason.message, failures + 1];
      }
      await pause(
        failures > 0 ? retryMs(failures) : restMs(hasSent ? 0 : process.cpuUsage(before).user / 1000),
        ended,
      );
    }
  }

  /** Failures are ignored here, since `sendRounds` reports any trouble with the server. */
  private async answerQuestions(ended: AbortSignal): Promise<void> {
    const inHand = new Set<Promise<unknown>>();
    while (!ended.aborted) {
      const poll = await this.link.post("questions", {}, asked, ended).catch(() => undefined);
      // A slow answer must not keep the next question from being taken.
      for (const one of poll?.questions ?? []) {
        if (inHand.size >= MOST_ANSWERS_AT_ONCE) await Promise.race(inHand);
        const answering: Promise<unknown> = this.answer(one, ended).then(() => inHand.delete(answering));
        inHand.add(answering);
      }
      if (!poll?.questions.length) await pause(poll ? LEAST_POLL_MS : ROUND_MS, ended);
    }
  }

  private async answer(
    { id, question: given }: Asked["questions"][number],
    ended: AbortSignal,
  ): Promise<void> {
    const { data } = question.safeParse(given);
    const answer = data ? await this.answerer.answer(data).catch(() => null) : null;
    await this.link.post("answer", { id, answer }, z.unknown(), ended).catch(() => {});
  }
}

function restMs(workMs: number): number {
  return Math.min(REST.longestMs, Math.max(ROUND_MS, workMs * REST.perMsOfWork));
}

function retryMs(failures: number): number {
  return Math.min(RETRY_MS.longest, RETRY_MS.first * 2 ** failures) * (0.5 + Math.random() / 2);
}

function pause(ms: number, ended: AbortSignal): Promise<void> {
  return sleep(ms, undefined, { signal: ended }).catch(() => {});
}
