import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import type { Settings } from "../core/settings.ts";
import { MB } from "../core/text.ts";
import { lazy } from "../core/timing.ts";
import { createServer } from "./server.ts";

// The SDK hangs up on a longer message. This is far enough above our own limits to refuse politely.
const LONGEST_MESSAGE = 128 * MB;
const LAST_WORK_MS = 1000;

export function serveOnStdio(settings: Settings): void {
  const openApp = lazy(async () => (await import("../app.ts")).openApp(settings));
  serveStdio(() => createServer(openApp, settings.toolsets), {
    transport: new StdioServerTransport(process.stdin, process.stdout, { maxBufferSize: LONGEST_MESSAGE }),
    onerror: (error) => console.error(`sessionwell: ${error.message}`),
  });
  // Nobody is left to answer, so a call that waits for a run must not keep the process alive.
  process.stdin.once("close", () => setTimeout(process.exit, LAST_WORK_MS).unref());
}
