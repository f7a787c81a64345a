import type { Chat } from "../api.ts";
import { describeCutOff } from "../format.ts";

export function stateOf({ watch_state, activity, cut_off }: Chat): string {
  if (watch_state === "stopped") return "stopped";
  return cut_off?.by === "limit" ? "limit" : activity;
}

/** An error is shown in its own words instead. */
export function cutOffLine({ cut_off }: Chat): string | undefined {
  return cut_off && cut_off.by !== "error" ? `It ${describeCutOff(cut_off)}.` : undefined;
}
