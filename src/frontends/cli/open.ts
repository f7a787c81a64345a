import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { isAbsolute } from "node:path";
import { createInterface } from "node:readline";
import { createAdaptorServer } from "@hono/node-server";
import { openApp } from "../../app.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { ownEnvironment } from "../../core/supplied.ts";
import { isWsl } from "../../core/wsl.ts";
import { processTable } from "../../infra/processes/processes.ts";
import { LINK_LASTS_MINUTES, PageAccess, pageRoutes } from "../http/page-routes.ts";
import { listen, portIn } from "./listening.ts";
import type { JsonOption } from "./terminal.ts";

const LOOPBACK = "127.0.0.1";

export async function open(
  settings: Settings,
  options: JsonOption & { port?: string; browser: boolean },
): Promise<void> {
  const port = portIn(options.port ?? "0");
  const access = new PageAccess();
  const server = createAdaptorServer({ fetch: pageRoutes(await openApp(settings), access).fetch });
  await listen(server, port, LOOPBACK);
  // After the #, the code reaches no log and no Referer.
  const newLink = () =>
    `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/#enter=${access.newCode()}`;
  const show = () => console.log(options.json ? JSON.stringify({ ok: true, url: newLink() }) : newLink());
  show();
  const keys = isBackgroundJob() ? "After `fg`, Enter" : "Enter";
  if (!options.json)
    console.error(
      `The link works once, within ${LINK_LASTS_MINUTES} minutes. ${keys} gives another, and Ctrl-C closes the page.`,
    );
  if (options.browser && !options.json && process.stdout.isTTY) openInBrowser(newLink());
  onEnter(show);
}

/** A background job that reads its terminal is stopped, and the page with it. */
function onEnter(act: () => void): void {
  createInterface({ input: process.stdin }).on("line", act);
  if (!process.stdin.isTTY) return;
  let timer: NodeJS.Timeout | undefined;
  function follow(): void {
    clearTimeout(timer);
    if (!isBackgroundJob()) return void process.stdin.resume();
    process.stdin.pause();
    // A job that is already running gets no signal from `fg`.
    timer = setTimeout(follow, 1000);
  }
  process.on("SIGCONT", follow);
  follow();
}

function isBackgroundJob(): boolean {
  return process.stdin.isTTY && processTable.isInBackground();
}

function browserCommand(): string[] {
  // VS Code sets this in a container, to a program that forwards the port and opens the link outside.
  const { BROWSER = "" } = process.env;
  if (isAbsolute(BROWSER) && existsSync(BROWSER)) return [BROWSER];
  if (process.platform === "darwin") return ["open"];
  if (isWsl()) return ["/mnt/c/Windows/System32/rundll32.exe", "url.dll,FileProtocolHandler"];
  return (process.env.DISPLAY ?? process.env.WAYLAND_DISPLAY) ? ["xdg-open"] : [];
}

function openInBrowser(link: string): void {
  const [opener, ...args] = browserCommand();
  if (!opener) return;
  // The link is printed as well, so a failure here costs one click.
  spawn(opener, [...args, link], { env: ownEnvironment(), stdio: "ignore", detached: true })
    .on("error", () => {})
    .unref();
}
