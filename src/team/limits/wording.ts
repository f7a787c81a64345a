import { Refusal } from "../../core/errors.ts";
import type { Result } from "../../core/tool.ts";

// Matches advice to "the person" that only someone at the machine can follow. On a team server that is the operator.
const AT_THE_MACHINE =
  /\b([Tt]he) person(?= (?:to|can) (?:run|set|raise|install|give|expose|check|restart)\b)/g;

function forOperator(advice: string): string {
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
