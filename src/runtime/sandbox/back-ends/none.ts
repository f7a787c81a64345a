/** No sandbox at all. Only the person can choose this: `auto` never falls back to it. */
import type { BackEnd } from "./back-end.ts";

export const none: BackEnd = {
  title: "no sandbox",
  system: undefined,
  isTested: true,
  // The supervisor holds this limit from outside.
  enforces: ["memory_total"],
  hasOwnFileSystem: false,
  hasOwnNetwork: false,
  hasOwnProcesses: false,
  wrapperStays: false,
  cleansUpOnSigterm: false,
  teamWeakness: "no sandbox",
  probe: async () => ({}),
  launch: () => ({ wrapper: [], gaps: [] }),
};
