/** Where the kernel's file events can be relied on, and how far. */

import { statfsSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { attempt } from "../../../core/errors.ts";
import { processTable } from "../../../infra/processes/processes.ts";

// Every chat has a server, and editors need watches too.
const SHARE_OF_WATCHES = 1 / 16;
// Only this kernel writes to these. A network, FUSE or virtual machine's file system changes without an event.
const LOCAL_FILE_SYSTEMS = {
  ext: 0xef53,
  xfs: 0x58465342,
  btrfs: 0x9123683e,
  zfs: 0x2fc12fc1,
  f2fs: 0xf2f52010,
  bcachefs: 0xca451a4e,
  tmpfs: 0x01021994,
  overlay: 0x794c7630,
};

export interface Allowance {
  watches: number;
  /** Node drops the kernel's word that its queue ran over, but the queue cannot have until this many have come. */
  events: number;
}

/** Nothing on other systems, which report a change some time after it. */
export function allowance(): Allowance {
  const limit = (name: string) => Number(processTable.kernelSetting(`fs/inotify/${name}`)) || 0;
  return { watches: limit("max_user_watches") * SHARE_OF_WATCHES, events: limit("max_queued_events") / 2 };
}

export function reportsEveryChange(folder: string): boolean {
  return Object.values(LOCAL_FILE_SYSTEMS).includes(attempt(() => statfsSync(folder).type) ?? 0);
}

/**
 * The kernel queues an event before the call that causes it returns, and each poll of the event loop empties that queue. The
 * first wait ends the turn that is under way, whose poll may have been too early.
 */
export async function eventsSoFar(): Promise<void> {
  await setImmediate();
  await setImmediate();
}
