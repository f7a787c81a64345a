import { Refusal } from "../../core/errors.ts";
import { counted, formatBytes } from "../../core/text.ts";
import type { Result } from "../../core/tool.ts";

export type Resource = "sessions" | "memory" | "disk";

/** Knows whose limit it is, so that a caller who is that person can be told what takes it up. */
export class OverLimit extends Refusal {
  constructor(
    readonly personId: string,
    readonly resource: Resource,
    message: string,
    remedy: string,
  ) {
    super("resource_exhausted", message, remedy);
  }
}

function raise(setting: string): string {
  return `The server's operator can raise SESSIONWELL_PERSON_${setting}.`;
}

export function tooFast(perMinute: number, what: string, seconds: number): Refusal {
  return new Refusal(
    "resource_exhausted",
    `One person may make ${perMinute} ${what} a minute. Nothing was done.`,
    `Wait ${seconds} s, and try again. ${raise("CALLS_PER_MINUTE")}`,
    { retry_after_seconds: seconds },
  );
}

export function tooManyAtOnce(most: number, what: string): Refusal {
  return new Refusal(
    "resource_exhausted",
    `One person may have ${most} ${what} in flight. Nothing was done.`,
    `Wait for one to answer, or start long runs with background=true. ${raise("CALLS_AT_ONCE")}`,
  );
}

export function tooManySessions(personId: string, most: number): OverLimit {
  return new OverLimit(
    personId,
    "sessions",
    `One person may have ${counted(most, "live session")}, throw-away runs included, and this would be one more.`,
    `Use a live one, wait until one hibernates, or end one with session_stop (session_snapshot and keep_snapshots keep its state). ${raise("SESSIONS")}`,
  );
}

export function outOfMemory(personId: string, usedBytes: number, limitBytes: number): OverLimit {
  return new OverLimit(
    personId,
    "memory",
    `One person's sessions may use ${formatBytes(limitBytes)} of memory together, and these use ${formatBytes(usedBytes)}.`,
    `Drop variables, for example by execute_code with restart=true, or end a session with session_stop. ${raise("MEMORY_MB")}`,
  );
}

export function outOfDisk(personId: string, wantedBytes: number, limitBytes: number): OverLimit {
  return new OverLimit(
    personId,
    "disk",
    `One person's sessions and snapshots may take ${formatBytes(limitBytes)} of disk, and these would take ${formatBytes(wantedBytes)}.`,
    `Delete a snapshot (a roll-back's undo_snapshot_id counts too), end a session with session_stop, or empty a large file with session_write_file. ${raise("DISK_MB")}`,
  );
}

// Matches advice to "the person" that only someone at the machine can follow. On a team server that is the operator.
const AT_THE_MACHINE =
  /\b([Tt]he) person(?= (?:to|can) (?:run|set|raise|install|give|expose|check|restart)\b)/g;

export function forOperator(advice: string): string {
  return advice.replace(AT_THE_MACHINE, "$1 server's operator");
}

export function refusalForTeam({ code, message, remedy, details }: Refusal): Refusal {
  return new Refusal(code, message, forOperator(remedy), details);
}

/** Only Sessionwell's own advice is touched, and nothing that code or a person wrote. */
export function resultForTeam(result: Result): Result {
  const { blocked, note } = result as { blocked?: { remedy: string }; note?: unknown };
  return {
    ...result,
    ...(blocked && { blocked: { ...blocked, remedy: forOperator(blocked.remedy) } }),
    ...(typeof note === "string" && { note: forOperator(note) }),
  };
}
