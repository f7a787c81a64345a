// Imports point one way: front ends, dispatch, features, then device, db and blobs, then core.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const BELOW_FEATURES = ["core", "workers", "db", "device", "blobs", "secrets"];
const FEATURES = [
  "access",
  "conversations",
  "sessions",
  "snapshots",
  "watch",
  "handoffs",
  "reports",
  "storage",
  "limits",
  "fleet",
];
const BEHIND_FRONT_ENDS = [...BELOW_FEATURES, ...FEATURES, "dispatch", "app.ts", "hooks"];

const MAY_IMPORT = {
  core: [],
  workers: ["core"],
  db: ["core"],
  blobs: ["core"],
  device: ["core", "workers", "blobs", "db"],
  access: BELOW_FEATURES,
  conversations: BELOW_FEATURES,
  sessions: BELOW_FEATURES,
  fleet: BELOW_FEATURES,
  limits: BELOW_FEATURES,
  snapshots: [...BELOW_FEATURES, "sessions"],
  secrets: ["core"],
  hooks: ["core", "watch"],
  watch: BELOW_FEATURES,
  handoffs: [...BELOW_FEATURES, ...FEATURES.filter((feature) => !["reports", "storage"].includes(feature))],
  reports: [...BELOW_FEATURES, "access", "watch", "handoffs"],
  storage: [...BELOW_FEATURES, ...FEATURES],
  dispatch: [...BELOW_FEATURES, ...FEATURES],
  "app.ts": BEHIND_FRONT_ENDS,
  setup: ["core", "device", "hooks"],
  mcp: BEHIND_FRONT_ENDS,
  http: [...BEHIND_FRONT_ENDS, "mcp"],
  cli: [...BEHIND_FRONT_ENDS, "http", "mcp", "setup"],
  "main.ts": ["core"],
  "start.ts": ["core", "cli", "mcp"],
};

/** Both paths are relative to src. */
export function faultOf(file, target) {
  const [from, to] = [file, target].map((path) => path.split("/")[0]);
  if (!MAY_IMPORT[from]) return `${from} has no place in scripts/check-imports.mjs`;
  if (from !== to && !MAY_IMPORT[from].includes(to)) return `${from} may not import ${to}`;
  const isBehindSeam =
    target.startsWith("device/local/") && [...FEATURES, "dispatch", "mcp", "http"].includes(from);
  return isBehindSeam ? `${from} may reach a device only through device/device.ts` : undefined;
}

function faultsIn(source) {
  const files = readdirSync(source, { recursive: true }).filter((file) => /(?<!\.test)\.ts$/.test(file));
  return files.flatMap((file) => {
    const imports = readFileSync(join(source, file), "utf8").matchAll(/(?:from |import ?\(?)"(\.[^"]*)"/g);
    return [...imports].flatMap(([, path]) => {
      const fault = faultOf(file, join(dirname(file), path));
      return fault ? [`src/${file}: ${fault}`] : [];
    });
  });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const faults = faultsIn(fileURLToPath(new URL("../src", import.meta.url)));
  console.log(faults.join("\n") || "Imports point one way.");
  process.exitCode = faults.length > 0 ? 1 : 0;
}
