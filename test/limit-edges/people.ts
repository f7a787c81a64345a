import { totalmem } from "node:os";
import { setImmediate } from "node:timers/promises";
import { vi } from "vitest";
import { LIMITS } from "../../scripts/limits.mjs";
import { executeCode } from "../../src/features/sessions/run-tools.ts";
import { groupNiceness } from "../../src/runtime/supervisor/priority.ts";
import { Sharing } from "../../src/runtime/supervisor/sharing.ts";
import { Account } from "../../src/team/limits/account.ts";
import { TeamLimits } from "../../src/team/limits/team-limits.ts";
import { blocked, containing, EXHAUSTED, KB, MB, OK, several, stopTheClock } from "./rig.ts";

export const HALF_THE_MEMORY = Math.floor(totalmem() / 2 / MB) * MB;
export const DISK = LIMITS.personDiskMb * MB;
const CALLER = { personId: "person" };

const forever = () => new Promise(() => {});
export const over = (setting) => ({ ...EXHAUSTED, remedy: containing(`SESSIONWELL_PERSON_${setting}`) });
const refusal = ({ code, remedy }) => ({ code, remedy });

export function frontEnd(rig) {
  return new TeamLimits(rig.defaults(), undefined, { snapshots: {} });
}

/** Of the last of `count` calls that come at the same moment. */
export function lastOfBurst(limits, count) {
  const refused = several(count, () => limits.countCall(CALLER, executeCode, {})).at(-1);
  return refused ? refusal(refused) : OK;
}

export function lastInFlight(limits, count) {
  several(count - 1, () => limits.admit(CALLER, executeCode, {}, forever));
  return limits.admit(CALLER, executeCode, {}, async () => OK).catch(refusal);
}

/** The real account under the usual limits, over a device that reports `uses`, one for each session. */
export function accountWith(rig, uses, store = {}) {
  stopTheClock();
  const rows = async () => uses.map((_, index) => ({ session_id: String(index), last_used_at: "once" }));
  const device = {
    sessionUse: async (id) => ({ isLive: true, memoryBytes: 0, diskBytes: 0, cpuSeconds: 0, ...uses[id] }),
    setShare: async () => {},
    snapshots: { storedBytes: async () => 0 },
  };
  const held = {
    sessionsOf: rows,
    placedOf: rows,
    snapshotsOf: async () => [],
    personOf: async () => "person",
    ...store,
  };
  return new Account("person", rig.defaults().personLimits, device, held, () => undefined);
}

export const admitted = (account, need) => account.admit("new", need, async () => OK).catch(refusal);

const fill = (bytes) => `import os\nwith open("data", "wb") as file: file.write(os.urandom(${bytes}))`;

/** On the team server, where each person has 12 MB. */
async function sessionHolding(rig, bytes) {
  const session = await rig.newSession(await (await rig.person()).connect());
  await session.value(fill(bytes));
  return session;
}

export const ON_EACH_PERSON = [
  {
    name: "a person's calls in a minute",
    probe(count, rig) {
      stopTheClock();
      return lastOfBurst(frontEnd(rig), count);
    },
    under: [LIMITS.personCallsPerMinute, OK],
    over: [LIMITS.personCallsPerMinute + 1, over("CALLS_PER_MINUTE")],
  },
  {
    name: "a person's calls in flight",
    probe: (count, rig) => lastInFlight(frontEnd(rig), count),
    under: [LIMITS.personCalls, OK],
    over: [LIMITS.personCalls + 1, over("CALLS_AT_ONCE")],
  },
  {
    name: "a person's live sessions",
    probe: (count, rig) => admitted(accountWith(rig, Array(count - 1).fill({})), { wakes: true }),
    under: [LIMITS.personSessions, OK],
    over: [LIMITS.personSessions + 1, over("SESSIONS")],
  },
  {
    name: "bytes of a person's memory, at a start",
    probe: (memoryBytes, rig) => admitted(accountWith(rig, [{ memoryBytes }]), { wakes: true }),
    under: [HALF_THE_MEMORY - 1, OK],
    over: [HALF_THE_MEMORY, over("MEMORY_MB")],
  },
  {
    name: "bytes of a person's disk",
    probe: (bytes, rig) => admitted(accountWith(rig, [{ diskBytes: bytes - MB }]), { bytes: MB }),
    under: [DISK, OK],
    over: [DISK + 1, over("DISK_MB")],
  },
  {
    name: "a person's starts under way",
    async probe(count, rig) {
      const [{ starts }, work] = [accountWith(rig, []), vi.fn(forever)];
      several(count, () => starts(work));
      await setImmediate();
      return { waiting: count - work.mock.calls.length };
    },
    under: [LIMITS.personStarts, { waiting: 0 }],
    over: [LIMITS.personStarts + 1, { waiting: 1 }],
  },
  {
    name: "seconds until a handed-over session counts",
    async probe(seconds, rig) {
      const uses = [{}];
      const account = accountWith(rig, uses);
      await account.opened();
      uses.push({});
      await vi.advanceTimersByTimeAsync(seconds * 1000);
      return { sessions: account.tallies.size };
    },
    under: [LIMITS.personReloadMs / 1000 - 1, { sessions: 1 }],
    over: [LIMITS.personReloadMs / 1000 + 1, { sessions: 2 }],
  },
  {
    name: "bytes that are set aside for two writes at once",
    probe(bytes, rig) {
      const account = accountWith(rig, []);
      void account.admit("other", { bytes: bytes - MB }, forever);
      return admitted(account, { bytes: MB });
    },
    under: [DISK, OK],
    over: [DISK + 1, over("DISK_MB")],
  },
  {
    name: "bytes of a session, its snapshot and a fork, of 12 MB",
    requires: ["bubblewrap"],
    async probe(bytes, rig) {
      const session = await sessionHolding(rig, bytes / 3);
      const { snapshot_id } = await session.call("session_snapshot");
      return session.agent.call("session_snapshot", { action: "restore", snapshot_id });
    },
    // The sessions' own records take some too.
    under: [12 * MB - 384 * KB, OK],
    over: [12 * MB + 3, over("DISK_MB")],
  },
  {
    name: "bytes of a session and its snapshot, of 12 MB",
    requires: ["bubblewrap"],
    probe: async (bytes, rig) => (await sessionHolding(rig, bytes / 2)).call("session_snapshot"),
    under: [12 * MB - 256 * KB, OK],
    over: [12 * MB + 2, over("DISK_MB")],
  },
  {
    name: "bytes in two sessions after a run, of 12 MB",
    requires: ["bubblewrap"],
    async probe(bytes, rig) {
      const first = await rig.newSession(await (await rig.person()).connect());
      await first.call("session_write_file", { path: "data", content: "x".repeat(MB) });
      return (await rig.newSession(first.agent)).run(fill(bytes - MB));
    },
    under: [12 * MB - 256 * KB, { verdict: "OK" }],
    over: [12 * MB + 1, blocked("OLE", "one person's")],
  },
  {
    name: "bytes of memory that a person's run grows to, of 300 MB",
    probe(bytes) {
      const sharing = new Sharing({ disk_mb: 1 }, {}, { processes: () => [] }, {});
      const quota = { limitMb: 300, elsewhereBytes: 100 * MB };
      sharing.set({ memory: quota, disk: quota, busySessions: 1 });
      const run = { verdict: "OK", stop: (reason) => Object.assign(run, reason) };
      for (const roughBytes of [0, bytes - 100 * MB])
        sharing.check({ processes: [], roughBytes }, run, false);
      return run;
    },
    under: [300 * MB, { verdict: "OK" }],
    over: [300 * MB + 1, blocked("MLE", "one person's")],
  },
  {
    name: "bytes of a person's memory at which code still runs",
    probe: (memoryBytes, rig) => admitted(accountWith(rig, [{ memoryBytes }]), { runs: true }),
    under: [LIMITS.personCeiling * HALF_THE_MEMORY, OK],
    over: [LIMITS.personCeiling * HALF_THE_MEMORY + 1, over("MEMORY_MB")],
  },
  {
    name: "bytes of a person's disk at which code still runs",
    probe: (diskBytes, rig) => admitted(accountWith(rig, [{ diskBytes }]), { runs: true }),
    under: [LIMITS.personCeiling * DISK, OK],
    over: [LIMITS.personCeiling * DISK + 1, over("DISK_MB")],
  },
  {
    name: "busy sessions that weigh as one",
    // Each step of niceness weighs a quarter more than the next, so half a step is as near as it gets.
    probe: (count) => ({ isFair: count * 1.25 ** (groupNiceness(1) - groupNiceness(count)) <= 1.25 ** 0.5 }),
    under: [20, { isFair: true }],
    over: [26, { isFair: false }],
  },
];
