import { setTimeout as sleep } from "node:timers/promises";
import { CALL_WAIT_MS } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { noSuchSession } from "../../device/missing.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { Wire } from "../wire/connection.ts";
import type { Host } from "../wire/host-api.ts";
import { NotOwner } from "../wire/outcome.ts";
import { CallLost, type Patience, remoteHost } from "../wire/remote-host.ts";
import { liveDevices, type Need, NO_ANSWER, noDeviceFor, Placer } from "./placer.ts";
import type { Placement, SessionLocator } from "./session-locator.ts";

/** A device is back on NATS within this time after NATS restarts, so a shorter silence means nothing. */
const BRIEF_MS = 1000;
/** A device that is silent for this much longer than its lease, and still renews it, is cut off from NATS. */
const CUT_OFF_MS = 3000;
const LOOK_AGAIN_MS = 100;

/** A call on a device. It may be made several times, on different devices. */
export type Work<T> = (host: Host) => Promise<T>;

export interface Asking<T> {
  /** Set when the call creates the session: what the device must have. */
  makes?: Need;
  /** How long the work itself may wait, where that is more than a call's time. */
  waitMs?: number;
  /** Answers for a session that has no owner, in the place of waking it. Undefined means to look again. */
  unowned?: () => Promise<T | undefined>;
}

/** The device does not answer, and waiting for it would not help. */
class Silent extends Error {}

/** Finds the device to ask. Devices decide among themselves, through PostgreSQL, who owns a session. */
export class Routes {
  private readonly owners = new OwnerCache();
  private readonly placer = new Placer();

  constructor(
    private readonly db: Database,
    private readonly wire: Wire,
    private readonly locator: SessionLocator,
  ) {}

  /** Asks the session's owner, or else the device that should wake it. */
  async ask<T>(sessionId: string, work: Work<T>, { makes, waitMs = 0, unowned }: Asking<T> = {}): Promise<T> {
    const giveUp = performance.now() + Math.max(CALL_WAIT_MS, waitMs);
    const passed = new Map<string, string>();
    for (let deviceId = this.owners.get(sessionId); ; deviceId = undefined) {
      let isChosen = false;
      if (!deviceId) {
        const placement = await this.locator.find(sessionId);
        if (!placement && !makes) throw noSuchSession(sessionId);
        deviceId = placement?.owner?.id;
        isChosen = !deviceId;
        if (isChosen && unowned) {
          const answer = await unowned();
          if (answer !== undefined) return answer;
          continue;
        }
        deviceId ??= await this.place({ language: placement?.record.language, ...makes }, passed);
      }
      try {
        const answer = await work(
          remoteHost(this.wire, deviceId, this.patience(sessionId, deviceId, giveUp)),
        );
        this.owners.set(sessionId, deviceId);
        return answer;
      } catch (error) {
        if (!leadsElsewhere(error)) throw error;
        this.owners.delete(sessionId);
        if (performance.now() > giveUp + CUT_OFF_MS) throw stillMoving(sessionId);
        // An owner that is letting the session go may still be the one to wake it.
        if (isChosen && !(error instanceof CallLost)) passed.set(deviceId, error.message);
        else await sleep(LOOK_AGAIN_MS);
      }
    }
  }

  /** Asks only a live owner, and only briefly, so that no session wakes and one device cannot hold up a list. */
  async peek<T>(sessionId: string, work: Work<T>): Promise<Peeked<T> | undefined> {
    for (let isLast = false; ; isLast = true) {
      const placement = await this.locator.find(sessionId);
      if (!placement?.owner) return placement && { placement, state: "unowned" };
      try {
        return {
          placement,
          state: "answered",
          answer: await work(remoteHost(this.wire, placement.owner.id, briefly)),
        };
      } catch (error) {
        if (!leadsElsewhere(error)) throw error;
        if (isLast || error instanceof Silent) return { placement, state: "silent" };
      }
    }
  }

  /** Asks any device that answers, for work that concerns no session. */
  async askAny<T>(work: Work<T>): Promise<T> {
    const passed = new Map<string, string>();
    for (;;) {
      const deviceId = await this.place({}, passed);
      try {
        return await work(remoteHost(this.wire, deviceId, briefly));
      } catch (error) {
        if (!leadsElsewhere(error)) throw error;
        passed.set(deviceId, error.message);
      }
    }
  }

  forget(sessionId: string): void {
    this.owners.delete(sessionId);
  }

  private async place(need: Need, passed: Map<string, string>): Promise<string> {
    const devices = await liveDevices(this.db);
    const chosen = this.placer.choose(devices, need, passed);
    if (!chosen) throw noDeviceFor(devices, need, passed);
    return chosen.id;
  }

  /** An owner is waited for until its lease runs out. Any other device is passed over. */
  private patience(sessionId: string, deviceId: string, giveUp: number): Patience {
    return async (silentMs) => {
      if (silentMs < BRIEF_MS) return;
      const owner = (await this.locator.find(sessionId))?.owner;
      if (owner?.id !== deviceId) throw new Silent(NO_ANSWER);
      if (silentMs > owner.leaseMs + CUT_OFF_MS || performance.now() > giveUp) throw notAnswering(owner.name);
    };
  }
}

export type Peeked<T> = { placement: Placement } & (
  | { state: "answered"; answer: T }
  | { state: "unowned" | "silent" }
);

async function briefly(silentMs: number): Promise<void> {
  if (silentMs >= BRIEF_MS) throw new Silent(NO_ANSWER);
}

function leadsElsewhere(error: unknown): error is Error {
  return error instanceof NotOwner || error instanceof CallLost || error instanceof Silent;
}

function notAnswering(name: string): Refusal {
  return new Refusal(
    "dependency_missing",
    `The device ${name}, which holds the session, does not answer.`,
    "Try again in a moment: if it has died, the session then wakes on another. A call with an idempotency_key is safe to repeat. If it lasts, the operator should check that the device can reach NATS.",
  );
}

function stillMoving(sessionId: string): Refusal {
  return new Refusal(
    "timeout",
    `The session ${sessionId} is still moving between devices.`,
    "Try again in a moment.",
  );
}

/** After this time a session may have hibernated, and should then wake on the device with the most room. */
const KEPT_MS = 60_000;

/** The device that last answered for each session. A wrong entry costs one more look, since devices check for themselves. */
class OwnerCache {
  private recent = new Map<string, string>();
  private older = new Map<string, string>();
  private turnedAt = performance.now();

  get(sessionId: string): string | undefined {
    this.turn();
    return this.recent.get(sessionId) ?? this.older.get(sessionId);
  }

  set(sessionId: string, deviceId: string): void {
    this.turn();
    this.recent.set(sessionId, deviceId);
  }

  delete(sessionId: string): void {
    this.recent.delete(sessionId);
    this.older.delete(sessionId);
  }

  private turn(): void {
    const ageMs = performance.now() - this.turnedAt;
    if (ageMs < KEPT_MS / 2) return;
    this.older = ageMs < KEPT_MS ? this.recent : new Map();
    this.recent = new Map();
    this.turnedAt = performance.now();
  }
}
