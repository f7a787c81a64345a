/** The program that supervises one session. A home can join a cluster while its sessions run, so every supervisor has the extension. */
import { clusterExtension } from "./cluster/supervisor/extension.ts";
import { type Start, superviseSession } from "./runtime/supervisor/main.ts";

export function main(start: Start): void {
  // A fault in one request must not cost the session its variables.
  process.on("uncaughtException", console.error);
  superviseSession(start, clusterExtension).catch((error: unknown) => {
    console.error(error);
    process.exit(1);
  });
}
