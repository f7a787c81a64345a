import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import type { Settings } from "../../core/settings/settings.ts";
import { MB } from "../../core/text.ts";
import { lazy } from "../../core/timing.ts";
import { Roots } from "./roots.ts";
import { serverFactory } from "./server.ts";

// The SDK hangs up on a longer message. This is far enough above our own limits to refuse politely.
const LONGEST_MESSAGE = 128 * MB; // @limit stdioMessageBytes
const LAST_WORK_MS = 1000;
const NOTE_CLIENT_AFTER_MS = 50;

/** The SDK only stops reading, which would leave the client waiting for an answer. */
class ClosingTransport extends StdioServerTransport {
  override async close(): Promise<void> {
    await super.close();
    process.stdin.destroy();
  }
}

export function serveOnStdio(settings: Settings): void {
  const openApp = lazy(async () => (await import("../../app.ts")).openApp(settings));
  // A client has connected even if it never calls a tool. The delay lets its first requests go ahead.
  const noteClient = (name: string | undefined) =>
    setTimeout(
      () =>
        openApp().then(
          ({ dispatcher, caller }) => dispatcher.noteClient(caller, name),
          () => {},
        ),
      NOTE_CLIENT_AFTER_MS,
    );
  const createServer = serverFactory(settings);
  // A cluster's sessions run on other machines.
  const roots = settings.project === null && !settings.cluster ? new Roots(settings) : undefined;
  serveStdio(({ era }) => createServer(openApp, { era, roots, onConnected: noteClient }), {
    transport: new ClosingTransport(process.stdin, process.stdout, { maxBufferSize: LONGEST_MESSAGE }),
    onerror: (error) => console.error(`sessionwell: ${error.message}`),
  });
  // Nobody is left to answer, so a call that waits for a run must not keep the process alive.
  process.stdin.once("close", () => setTimeout(process.exit, LAST_WORK_MS).unref());
}
