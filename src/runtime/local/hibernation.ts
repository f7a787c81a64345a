/** How long a session's processes outlast its last use. */
import type { Settings } from "../../core/settings/settings.ts";
import type { SessionRecord } from "../../device/device.ts";

type HibernatesAfter = SessionRecord["hibernatesAfter"];

const IDLE_SECONDS = { saved: 1800, unsaved: 24 * 3600, withMemoryToSpare: 7 * 24 * 3600 }; // @limit idle

export function hibernatesAfter({ idleSeconds, team, cluster }: Settings): Required<HibernatesAfter> {
  if (idleSeconds === undefined && !team && !cluster) return IDLE_SECONDS;
  const saved = idleSeconds ?? IDLE_SECONDS.saved;
  return { saved, unsaved: Math.max(saved, IDLE_SECONDS.unsaved), withMemoryToSpare: saved };
}

/** Release 0.1.0 stored its default as if a person had set it. Such a session takes today's default, where that applies. */
export function renewedHibernation(stored: HibernatesAfter, settings: Settings): HibernatesAfter {
  const isOldDefault = stored.withMemoryToSpare === undefined && stored.saved === IDLE_SECONDS.saved;
  const todays = hibernatesAfter(settings);
  return isOldDefault && todays === IDLE_SECONDS ? todays : stored;
}
