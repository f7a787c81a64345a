import type { Device } from "../../device/device.ts";
import { noSuchSession } from "../../device/missing.ts";
import type { PersonLimits } from "../settings.ts";
import { Account } from "./account.ts";
import type { AccountStore } from "./store.ts";
import type { Tally } from "./tally.ts";

/** Every person's account, each opened when it is first needed. */
export class Accounts {
  private readonly byPerson = new Map<string, Account>();

  constructor(
    private readonly limits: PersonLimits,
    private readonly device: Device,
    readonly store: AccountStore,
  ) {}

  of(personId: string): Account {
    const account =
      this.byPerson.get(personId) ??
      new Account(personId, this.limits, this.device, this.store, (sessionId) => this.release(sessionId));
    this.byPerson.set(personId, account);
    return account;
  }

  /** A session counts against its owner, whoever calls it. */
  async ofSession(sessionId: string): Promise<Account> {
    const personId = this.find(sessionId)?.personId ?? (await this.store.personOf(sessionId));
    if (!personId) throw noSuchSession(sessionId);
    return this.of(personId);
  }

  /** Forgetting a session or a snapshot frees its room for the very next run, without waiting for the next sample. */
  forgetSession(sessionId: string): void {
    const account = this.find(sessionId);
    this.release(sessionId);
    account?.handOutShares();
  }

  async forgetSnapshots(snapshotIds: string[]): Promise<void> {
    await Promise.all([...this.byPerson.values()].map((account) => account.forgetSnapshots(snapshotIds)));
  }

  private release(sessionId: string): Tally | undefined {
    const tallies = this.find(sessionId)?.tallies;
    const tally = tallies?.get(sessionId);
    tallies?.delete(sessionId);
    return tally;
  }

  private find(sessionId: string): Account | undefined {
    for (const account of this.byPerson.values()) if (account.tallies.has(sessionId)) return account;
    return undefined;
  }
}
