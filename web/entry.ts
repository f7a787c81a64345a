import { enter, isTeam } from "./api.ts";
import { refreshAll } from "./live.ts";

const LAST_VIEW = "sessionwell-view";

/** Redeems a one-time link, and goes on to where the person was: in this tab, or else in their last one. */
export async function arrive(event?: HashChangeEvent): Promise<void> {
  if (isTeam) return;
  const code = /^#enter=(.+)/.exec(location.hash)?.[1];
  if (!code) return localStorage.setItem(LAST_VIEW, location.hash);
  const view = (event ? new URL(event.oldURL).hash : localStorage.getItem(LAST_VIEW)) ?? "";
  history.replaceState(null, "", location.pathname + (view.startsWith("#/") ? view : ""));
  // If the link is refused, the first call says what to do.
  await enter(code).catch(() => {});
  refreshAll();
}
