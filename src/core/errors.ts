export const REFUSAL_CODES = [
  "validation",
  "not_found",
  "conflict",
  "permission_denied",
  "workspace_required",
  "resource_exhausted",
  "dependency_missing",
  "secret_detected",
  "timeout",
  "worker_failure",
  "internal",
] as const;

export type RefusalCode = (typeof REFUSAL_CODES)[number];

/** A request that cannot be served. Any other exception is a fault of the machine or of ours. */
export class Refusal extends Error {
  constructor(
    readonly code: RefusalCode,
    message: string,
    readonly remedy: string,
    readonly details: Record<string, unknown> = {},
  ) {
    super(message);
  }
}

/** The operator's mistake: it stops the start. */
export class SettingError extends Error {}

export function errnoOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === "string" ? code : undefined;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Runs `work`, and gives undefined where it fails with one of the expected system errors. */
export function unless<T>(expected: readonly string[], work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (expected.includes(errnoOf(error) ?? "")) return undefined;
    throw error;
  }
}

/** Like `unless`, where any failure means the same as no answer. */
export function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

export const DISK_FULL = ["ENOSPC", "EDQUOT"];

export function diskFull(): Refusal {
  return new Refusal(
    "resource_exhausted",
    "The disk that holds Sessionwell's home is full.",
    "Free some space, for example by deleting a snapshot or a session that is no longer needed, and try again.",
  );
}

export function isDiskFull(error: unknown): boolean {
  const { code, message } = asRefusal(error);
  return code === "resource_exhausted" && message === diskFull().message;
}

/** Lets a write fail on a full disk, where the read that it belongs to can do without it. */
export function unlessDiskFull<T>(write: Promise<T>): Promise<T | undefined> {
  return write.catch((error: unknown) => {
    if (isDiskFull(error)) return undefined;
    throw error;
  });
}

/** `found` was read from a file, and may be anything. */
export function isNewerFormat(found: unknown, known: number): boolean {
  return typeof found !== "object" && Number(found) > known;
}

export function newerFormat(what: string, found: unknown, known: number): Refusal {
  return new Refusal(
    "conflict",
    `${what} has format version ${found}, and this Sessionwell knows versions up to ${known}. It was left untouched.`,
    "Upgrade Sessionwell to the release that wrote it, or a later one.",
  );
}

export function packageReplaced(): Refusal {
  return new Refusal(
    "dependency_missing",
    "Sessionwell was upgraded or removed after this server started, and this call needs one of its old files.",
    "Ask the person to restart the server (in Claude Code: /mcp, then reconnect). Sessions keep their files and variables.",
  );
}

export function badArchive(fault: string): Refusal {
  return new Refusal(
    "validation",
    `The file cannot be imported: ${fault}.`,
    "Use a whole file, as `sessionwell export` wrote it.",
  );
}

export function asRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  const errno = errnoOf(error);
  if (DISK_FULL.includes(errno ?? "")) return diskFull();
  // Every module that the program loads late is a file of its own package.
  if (errno === "MODULE_NOT_FOUND") return packageReplaced();
  if (errno === "EROFS" || errno === "EACCES" || errno === "EPERM") {
    return new Refusal(
      "permission_denied",
      `The system refused access: ${messageOf(error)}`,
      "Check that SESSIONWELL_HOME is a folder that this user can write. `sessionwell doctor` tests it.",
    );
  }
  return new Refusal(
    "internal",
    `Sessionwell failed unexpectedly: ${messageOf(error)}`,
    "Try again. If it repeats, run `sessionwell doctor` and report this message.",
  );
}
