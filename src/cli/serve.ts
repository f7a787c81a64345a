import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { createAdaptorServer } from "@hono/node-server";
import { openApp } from "../app.ts";
import type { Settings } from "../core/settings.ts";
import { teamRoutes } from "../http/team-routes.ts";
import { type JsonOption, printResult } from "./terminal.ts";

export async function serve(
  settings: Settings,
  options: JsonOption & { host: string; port: string },
): Promise<void> {
  const server = createAdaptorServer({ fetch: teamRoutes(await openApp(settings), settings).fetch });
  await once(server.listen(Number(options.port), options.host), "listening");
  const url = `http://${options.host}:${(server.address() as AddressInfo).port}`;
  printResult(options, { url }, `Serving at ${url}`);
}
