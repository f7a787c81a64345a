import { createServer, type Server } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { openApp } from "../../app.ts";
import { CALL_WAIT_MS } from "../../core/call.ts";
import { asRefusal } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { within } from "../../core/timing.ts";
import { isLoopback } from "../../team/settings.ts";
import { hostnameOf } from "../http/allowed-hosts.ts";
import { keepErrorsInLog, type Log, openLog } from "../http/log.ts";
import { Drain } from "../http/requests.ts";
import { teamRoutes } from "../http/team-routes.ts";
import { listen, portIn } from "./listening.ts";
import { type JsonOption, printResult, UsageError } from "./terminal.ts";

const LONGEST_DRAIN_MS = CALL_WAIT_MS + 10_000;
// Longer than the usual proxy keeps an idle connection. Otherwise the proxy would send a request into one that is
// closing.
const KEEP_ALIVE_MS = 125_000;
const LONGEST_SENDING_MS = 300_000; // @limit requestSendingMs

export async function serve(
  settings: Settings,
  options: JsonOption & { host: string; port: string },
): Promise<void> {
  const [host, wantedPort] = [options.host.trim().replace(/^\[(.*)\]$/, "$1"), portIn(options.port)];
  // Node would take an empty host, as from an unset variable, for every address.
  if (host === "") throw new UsageError("--host takes an address, such as 127.0.0.1 or 0.0.0.0.");
  const [log, drain] = [openLog(settings.serve.logLevel), new Drain()];
  const app = await openApp(settings);
  const routes = teamRoutes(app, settings, { host, log, drain });
  const server = createServer(
    { keepAliveTimeout: KEEP_ALIVE_MS, requestTimeout: LONGEST_SENDING_MS },
    getRequestListener(routes.fetch),
  );
  const { address, port } = await listen(server, wantedPort, host);
  keepErrorsInLog(log);
  drainOnSignal(server, drain, log);
  const url = `http://${hostnameOf(address)}:${port}`;
  log.info({ url, public_url: settings.serve.publicUrl }, "serving");
  if (!isLoopback(hostnameOf(address)) && !settings.serve.publicUrl?.startsWith("https:"))
    log.warn("Tokens cross the network unencrypted. Put TLS in front, and set SESSIONWELL_PUBLIC_URL.");
  if (settings.toolsets.includes("code"))
    app.device.requireRunsCode().catch((error) => warnOfNoCode(log, error));
  printResult(options, { url }, `MCP is at ${url}/mcp, and the page at ${url}/`);
}

function warnOfNoCode(log: Log, error: unknown): void {
  const { message, remedy } = asRefusal(error);
  log.warn({ remedy }, message);
}

/** Sessions have supervisors of their own, so only the calls in hand need this process. */
function drainOnSignal(server: Server, drain: Drain, log: Log): void {
  async function stop(signal: string): Promise<void> {
    if (!drain.hasBegun) {
      log.info({ signal }, "draining");
      server.close();
      if (await within(LONGEST_DRAIN_MS, drain.begin())) {
        log.info("stopped");
        process.exit(0);
      }
    }
    log.warn("stopped with requests unanswered");
    process.exit(1);
  }
  process.on("SIGTERM", stop).on("SIGINT", stop);
}
