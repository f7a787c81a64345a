/** The program that supervises one session. A home can join a cluster while its sessions run, so every supervisor has the extension. */
import { clusterExtension } from "./cluster/supervisor/extension.ts";
import { superviseSession } from "./runtime/supervisor/main.ts";

// A fault in one request must not cost the session its variables.
process.on("uncaughtException", console.error);
const [path = "", runtime = "", version = ""] = process.argv.slice(2);
superviseSession({ path, runtime, version }, clusterExtension).catch((error: unknown) => {
  console.error(error);
  process.exit(1);
});
