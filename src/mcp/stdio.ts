import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import type { Settings } from "../core/settings.ts";
import { MB } from "../core/text.ts";
import { lazy } from "../core/timing.ts";
import { createServer } from "./server.ts";

// The SDK hangs up on a longer message. This is far enough above our own limits to refuse politely.
const LONGEST_MESSAGE = 128 * MB;

export function serveOnStdio(settings: Settings): void {
  const openApp = lazy(async () => (await import("../app.ts")).openApp(settings));
  serveStdio(() => createServer(openApp), {
    transport: new StdioServerTransport(process.stdin, process.stdout, { maxBufferSize: LONGEST_MESSAGE }),
    onerror: (error) => console.error(`sessionwell: ${error.message}`),
  });
}
