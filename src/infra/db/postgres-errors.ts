import { errnoOf, messageOf, Refusal } from "../../core/errors.ts";

const CHECK_URL = "Check SESSIONWELL_DATABASE_URL.";
// TLS failures, which do not pass by themselves. The last pattern is a certificate file that cannot be read.
const WRONG_TLS = /does not support SSL|certificate|, open '/;
const REPEAT = "A write that was under way may have happened: one with an idempotency_key is safe to repeat.";

/** The database is away, and the same request may succeed once it is back. */
export class Outage extends Refusal {
  constructor(place: string, reason: string) {
    super(
      "dependency_missing",
      `The database at ${place} is not available: ${reason}.`,
      `Try again in a moment. ${REPEAT} If it lasts, the operator should check PostgreSQL and SESSIONWELL_DATABASE_URL.`,
    );
  }
}

/** An error's SQLSTATE. Undefined unless the server itself sent the error. */
export function sqlStateOf(error: unknown): string | undefined {
  return error instanceof Error && "severity" in error ? errnoOf(error) : undefined;
}

/** Turns the driver's error into a refusal. `place` names the database without its password. */
export function explain(error: unknown, place: string): unknown {
  if (error instanceof Refusal) return error;
  const state = sqlStateOf(error);
  const reason = messageOf(error) || (errnoOf(error) ?? "no reason was given");
  // pg gives this failure no code.
  if (state === undefined && reason.includes("password must be"))
    return new Refusal("permission_denied", `The database at ${place} wants a password.`, CHECK_URL);
  if (state === undefined && WRONG_TLS.test(reason)) {
    return new Refusal(
      "dependency_missing",
      `No secure connection can be made to the database at ${place}: ${reason}.`,
      "Check sslmode and the certificate files in SESSIONWELL_DATABASE_URL.",
    );
  }
  if (state === undefined || /^(08|57P|25P03)/.test(state)) return new Outage(place, reason);
  const said = `The database at ${place} refused: ${reason}.`;
  if (state.startsWith("28")) return new Refusal("permission_denied", said, CHECK_URL);
  if (state.startsWith("53"))
    return new Refusal(
      "resource_exhausted",
      said,
      "Try again. If it lasts, the operator should make room there.",
    );
  switch (state) {
    case "3D000":
      return new Refusal("dependency_missing", said, `${CHECK_URL} Make a new database with createdb.`);
    case "3F000":
    case "42501":
    case "25006":
      return new Refusal(
        "permission_denied",
        said,
        `${CHECK_URL} It must name a primary server, and the database's owner.`,
      );
    case "57014":
    case "55P03":
    case "40P01":
      return new Refusal("timeout", said, "Try again.");
    case "54000":
      return new Refusal("validation", said, "Use a shorter name, key or path.");
    default:
      return error;
  }
}
