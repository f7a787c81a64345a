import type { Summary } from "../transcripts/summary.ts";
import type { Activity } from "./activity.ts";
import type { Row } from "./shapes.ts";

export type CutOff = NonNullable<Row["cut_off"]>;

const CAUSES = {
  limit: "hit its usage limit",
  error: "stopped on an error",
  crash: "ended in the middle of a turn",
};

/** What ended the chat's last turn early, if anything did. No agent records a crash: its turn just never ends. */
export function cutOffOf({ cutOff, tail }: Summary, activity: Activity): CutOff | undefined {
  // A turn that has begun since has not been cut off yet.
  if (tail === "working") return activity === "ended" ? { by: "crash" } : undefined;
  if (!cutOff || activity === "working") return undefined;
  return { by: cutOff.by, message: cutOff.message || undefined, resets_at: cutOff.resetsAt };
}

export function causeOf({ by }: CutOff): string {
  return CAUSES[by];
}

/** The end of a sentence about the chat, such as "hit its usage limit, which resets in 2 h 5 min". */
export function describeCutOff(cutOff: CutOff): string {
  return cutOff.resets_at ? `${causeOf(cutOff)}, which ${describeReset(cutOff.resets_at)}` : causeOf(cutOff);
}

export function describeReset(resetsAt: string): string {
  const minutes = Math.ceil((Date.parse(resetsAt) - Date.now()) / 60_000);
  if (minutes <= 0) return "has reset since";
  if (minutes >= 48 * 60) return `resets in ${Math.round(minutes / 1440)} days`;
  return `resets in ${minutes >= 60 ? `${Math.floor(minutes / 60)} h ` : ""}${minutes % 60} min`;
}
