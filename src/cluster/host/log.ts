import { asRefusal, Refusal } from "../../core/errors.ts";

type Line = (facts: object, message: string) => void;

/** The device's log. It takes ids and figures, and never a session's text. */
export interface DeviceLog {
  info: Line;
  warn: Line;
  fault(error: unknown): object;
}

/** Describes an error for the log. A refusal's words can name a session's files or variables, so only its code is given. */
export function causeOf(error: unknown, log: DeviceLog): object {
  return error instanceof Refusal
    ? { code: error.code, kind: error.constructor.name }
    : { code: asRefusal(error).code, fault: log.fault(error) };
}
