import pino, { type Logger } from "pino";
import { errnoOf } from "../../core/errors.ts";
import { MB } from "../../core/text.ts";

export type Log = Logger;

const MOST_FRAMES = 8;

/** JSON lines on stderr. When nobody reads them they are dropped, and hold no call up. */
export function openLog(level: string): Log {
  return pino(
    {
      level,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    pino.destination({ fd: 2, sync: false, maxLength: 16 * MB }),
  );
}

/** What kind of error it was, and where. Never its message or fields, which may quote a caller's data. */
export function faultOf(error: unknown): { type: string; code?: string | undefined; at?: string[] } {
  if (!(error instanceof Error)) return { type: typeof error };
  const { stack = "", message } = error;
  const start = stack.indexOf(message);
  const frames = start < 0 ? [] : stack.slice(start + message.length).match(/(?<=^ {4}at ).*:\d+\)?$/gm);
  return {
    type: error.constructor.name,
    code: errnoOf(error)?.match(/^[A-Z\d_]{1,40}$/)?.[0],
    at: frames?.slice(0, MOST_FRAMES) ?? [],
  };
}

/** Features and libraries print errors whole, and so does Node when one is not caught. */
export function keepErrorsInLog(log: Log): void {
  for (const level of ["error", "warn"] as const) {
    console[level] = (...printed: unknown[]) => {
      const error = printed.find((part) => part instanceof Error) ?? new Error("printed here");
      log[level]({ fault: faultOf(error) }, "fault");
    };
  }
  process.removeAllListeners("warning").on("warning", console.warn);
  // One call's stray promise is no reason to cut off everyone else's.
  process.on("unhandledRejection", (error) => log.error({ fault: faultOf(error) }, "fault"));
  process.on("uncaughtException", (error) => {
    log.fatal({ fault: faultOf(error) }, "crashed");
    process.exit(1);
  });
}
