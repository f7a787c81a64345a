import { counted, shorten } from "../../core/text.ts";
import type { Actor, Recovered } from "../../device/device.ts";
import { UNDO_HOURS } from "../../device/snapshot-device.ts";
import type { RollBack } from "../link/protocol.ts";
import type { Journal, RunRecord } from "./journal.ts";

const MOST_USERS = 50;
const MOST_EVENTS = 20;
const MOST_TOLD_AT_ONCE = 5;
const NAMES_SHOWN = 300;
const WHO = { mcp: "another conversation", command: "a command", page: "a person on the page" };

/** Tells each conversation that uses a session, once, when someone else has taken its state away, or a person has run a cell. */
export class Meanwhile {
  constructor(private readonly journal: Journal) {}

  /** Gives what `by` has not heard, for its run's result. */
  noteRun(by: Actor): RunRecord["meanwhile"] {
    const { users, events } = this.journal.audience;
    if (!users.some(({ conversation, client }) => conversation === by.conversation && client === by.client))
      this.journal.setAudience({ users: [...users, by].slice(-MOST_USERS), events });
    const news = events.filter((event) => isNewsTo(by, event));
    const latest = news.at(-1);
    if (!latest) return undefined;
    const texts = news.slice(-MOST_TOLD_AT_ONCE).map(({ text }) => text);
    const earlier = news.length - texts.length;
    const lead =
      earlier > 0 ? [`Others changed this session ${counted(earlier, "time")} before the following.`] : [];
    return { text: [...lead, ...texts].join(" "), upTo: latest.number };
  }

  noteToldWith({ by, meanwhile }: RunRecord): void {
    if (!by || !meanwhile) return;
    const { users, events } = this.journal.audience;
    const told = events.filter((event) => event.number <= meanwhile.upTo && isNewsTo(by, event));
    for (const event of told) {
      event.untold = event.untold.filter((one) => one !== keyOf(by));
      event.told.push(by.conversation);
    }
    if (told.length > 0) this.journal.setAudience({ users, events });
  }

  hasRollBack(undoId: string): boolean {
    return this.journal.audience.events.some(({ key }) => key === undoId);
  }

  noteRollBack({ snapshotId, undoId, by }: RollBack): void {
    if (this.hasRollBack(undoId)) return;
    const undo = `For ${UNDO_HOURS} hours, restoring the snapshot ${undoId} brings back what it discarded.`;
    this.add(
      undoId,
      by,
      `rolled this session back to ${snapshotId}, which replaced its files and variables and ended its processes. ${undo}`,
    );
  }

  noteRestart(workerName: string, by: Actor): void {
    this.add(
      `restart ${workerName}`,
      by,
      `restarted ${workerName} in this session, which dropped its variables.`,
    );
  }

  /** One notice stands for all such runs, so that they crowd out no roll-back. */
  noteCell({ id, code }: RunRecord, by: Actor): void {
    this.add(
      "ran a cell",
      by,
      `ran code in this session, which may have changed its variables and files. Their latest run is ${id}: ${JSON.stringify(code)}. session_history has them all.`,
    );
  }

  /** Only one result has `recovered`, and the others who use the session have lost the same. */
  noteRecovered({ language, why, lost_run_count, skipped_variables }: Recovered, by: Actor): void {
    const names = shorten(skipped_variables.map(({ name }) => name).join(", "), NAMES_SHOWN);
    const losses = [
      why,
      lost_run_count > 0 && `It lacks the work of ${counted(lost_run_count, "run")}.`,
      names && `These variables did not come back: ${names}.`,
    ];
    this.add(
      `recovered ${language}`,
      by,
      `was told of a loss in ${language}. ${losses.filter(Boolean).join(" ")}`,
    );
  }

  /** An event takes the place of an earlier one with its key. */
  private add(key: string, by: Actor, action: string): void {
    const { users, events } = this.journal.audience;
    // A conversation that has started or resumed the session counts on its state even before it runs anything.
    const isHolderSilent = by.holder && !users.some(({ conversation }) => conversation === by.holder);
    const holder = isHolderSilent
      ? [{ ...by, conversation: by.holder as string, isNamed: false, client: "" }]
      : [];
    const others = [...users, ...holder].filter((user) => !isSame(by, user));
    const event = {
      number: (events.at(-1)?.number ?? 0) + 1,
      key,
      text: `At ${new Date().toISOString()}, ${WHO[by.via]} ${action}`,
      by,
      untold: [...new Set(others.map(keyOf))],
      told: [],
    };
    const kept = events.filter((earlier) => earlier.key !== key);
    this.journal.setAudience({ users, events: [...kept, event].slice(-MOST_EVENTS) });
  }
}

/** Clients that name no conversation all pass for the session's holder, so each client is told for itself. */
function keyOf({ conversation, client }: Actor): string {
  return `${conversation}/${client}`;
}

/** A conversation may come back through a new server, which then hears what its old one has not. */
function isNewsTo(user: Actor, { by, untold, told }: Journal["audience"]["events"][number]): boolean {
  const isUnheard =
    !told.includes(user.conversation) && untold.some((key) => key.startsWith(`${user.conversation}/`));
  return !isSame(by, user) && (isUnheard || untold.includes(keyOf(user)));
}

/** Two actors who may be one count as two, since a needless notice costs less than a missing one. */
function isSame(doer: Actor, other: Actor): boolean {
  if (doer.conversation === other.conversation)
    return (doer.isNamed && other.isNamed) || doer.client === other.client;
  return !doer.isNamed && !other.isNamed && doer.client === other.client;
}
