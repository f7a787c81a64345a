// A whole cluster on loopback, in temporary folders, until Ctrl-C.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { newClusterSettings, startServices } from "./services/all.mjs";
import { firstLineOf } from "./services/programs.mjs";

const MAIN = fileURLToPath(new URL("../dist/main.js", import.meta.url));
const { values } = parseArgs({
  options: { "front-ends": { type: "string", default: "2" }, devices: { type: "string", default: "3" } },
});
const [frontEnds, devices] = [values["front-ends"], values.devices].map(Number);
if (![frontEnds, devices].every((count) => Number.isInteger(count) && count >= 1 && count <= 20)) {
  console.error("--front-ends and --devices take a number from 1 to 20.");
  process.exit(2);
}

const stopped = Promise.race(
  ["SIGINT", "SIGTERM", "SIGHUP"].map((signal) => new Promise((resolve) => process.on(signal, resolve))),
);
const root = mkdtempSync(join(tmpdir(), "sessionwell-cluster-"));
const servers = [];
let services;

function settingsFor(shared, name) {
  // Resolved here, since a version manager's shim does not work under a temporary HOME.
  const python = execFileSync(process.env.SESSIONWELL_PYTHON ?? "python3", [
    "-c",
    "import sys; print(sys.executable)",
  ]);
  mkdirSync(join(root, "user"), { recursive: true });
  return {
    ...shared,
    SESSIONWELL_HOME: join(root, name),
    SESSIONWELL_PYTHON: String(python).trim(),
    CLAUDE_CONFIG_DIR: join(root, "claude"),
  };
}

function environmentOf(settings) {
  return { ...settings, PATH: process.env.PATH, HOME: join(root, "user") };
}

async function start(shared, name, ...args) {
  const log = join(root, `${name}.log`);
  const server = spawn(process.execPath, [MAIN, ...args, "--json"], {
    env: environmentOf(settingsFor(shared, name)),
    cwd: root,
    detached: true,
    stdio: ["ignore", "pipe", openSync(log, "a")],
  });
  const ended = once(server, "close");
  servers.push({ server, ended });
  const line = await firstLineOf(server);
  const { ok, url } = JSON.parse(line) ?? {};
  if (!ok) throw new Error(`${name} did not start: ${line} ${readFileSync(log, "utf8")}`);
  console.log(`${name.padEnd(10)} pid ${server.pid}${url ? `  ${url}/mcp` : ""}`);
}

try {
  services = await startServices();
  const shared = newClusterSettings(services.addresses);
  const operator = settingsFor(shared, "operator");
  const command = (...args) =>
    JSON.parse(
      execFileSync(process.execPath, [MAIN, ...args, "--json"], { env: environmentOf(operator), cwd: root }),
    );
  const { workspace_id } = command("workspace", "create", "Development");
  const { token } = command("token", "create", "--user", "developer", "--workspace", workspace_id);
  for (let number = 1; number <= devices; number++)
    await start(shared, `device-${number}`, "device", "--device-name", `device-${number}`);
  for (let number = 1; number <= frontEnds; number++)
    await start(shared, `front-${number}`, "serve", "--port", "0");
  const exports = Object.entries(operator).map(([name, value]) => `export ${name}='${value}'\n`);
  writeFileSync(join(root, "env"), exports.join(""));
  console.log(
    `\nToken: ${token}\nFor commands: source ${join(root, "env")}\nLogs are beside that file. Ctrl-C ends and deletes it all.`,
  );
  await stopped;
} finally {
  for (const { server } of servers) server.kill("SIGKILL");
  await Promise.all(servers.map(({ ended }) => ended));
  await services?.dispose();
  // A supervisor ends its sandbox and exits when its session's folder has gone.
  rmSync(root, { recursive: true, force: true, maxRetries: 5 });
}
