import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { openApp } from "../../app.ts";
import { attempt, messageOf } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { counted, formatBytes, shorten } from "../../core/text.ts";
import { OwnMachine } from "../../features/watch/source.ts";
import { LocalGit } from "../../runtime/git/local-git.ts";
import { Answerer } from "../../team/laptop-sync/laptop/answerer.ts";
import { laptopIdIn } from "../../team/laptop-sync/laptop/laptop-id.ts";
import { LocalList } from "../../team/laptop-sync/laptop/local-list.ts";
import { OwnChats } from "../../team/laptop-sync/laptop/own-chats.ts";
import { Reporter } from "../../team/laptop-sync/laptop/reporter.ts";
import { Sender, type Sent } from "../../team/laptop-sync/laptop/sender.ts";
import { ServerLink } from "../../team/laptop-sync/laptop/server-link.ts";
import { hello } from "../../team/laptop-sync/wire.ts";
import { isSecureUrl } from "../../team/settings.ts";
import { type JsonOption, printable, printResult, UsageError } from "./terminal.ts";

interface Options extends JsonOption {
  server: string;
  tokenFile?: string;
  workspace?: string;
  text?: boolean;
  name?: string;
  once?: boolean;
  insecureHttp?: boolean;
}

export async function report(settings: Settings, options: Options): Promise<void> {
  const [server, token] = [addressIn(options), tokenIn(options)];
  const { text = false, once = false, name = shorten(hostname(), 80) } = options;
  if (!hello.shape.name.safeParse(name).success)
    throw new UsageError("--name takes one line of up to 80 characters.");
  const { db, caller } = await openApp(settings);
  const owner = { person_id: caller.personId, workspace_id: caller.workspaces[0].id };
  const machine = new OwnMachine(db, settings, owner);
  const link = new ServerLink(server, token, await laptopIdIn(settings.home));
  const greeting = { name, workspace_id: options.workspace, sends_text: text, listens: !once };
  const reporter = new Reporter(
    link,
    machine,
    new Sender(link, new LocalList(db, owner), greeting),
    new Answerer(new OwnChats(db, owner, machine, settings), new LocalGit(), settings.project, text),
  );
  const tell = (sent: Sent) =>
    printResult(options, { server, device: name, text, ...sent }, describe(sent, server, name, options));
  if (once) return tell(await reporter.once());

  const ending = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => ending.abort());
  await reporter.run(ending, {
    connected: tell,
    interrupted: ({ message, remedy }) =>
      console.error(printable(`sessionwell: ${message} Trying again.\n${remedy}`)),
  });
  // A first index may still be running, and loses nothing by ending here.
  process.exit();
}

function describe(sent: Sent, server: string, name: string, { text, once }: Options): string {
  return [
    `${server} has ${counted(sent.sessions, "session")} of ${name}, ${text ? "with their text" : "as titles and figures"}.`,
    sent.sessions_sent > 0
      ? `Sent ${formatBytes(sent.bytes_sent)} for ${sent.sessions_sent} of them.`
      : "Nothing was new.",
    ...(sent.left_out.length > 0
      ? [`Left out, as no server would take them: ${sent.left_out.join(", ")}.`]
      : []),
    ...(once ? [] : ["Reporting until Ctrl-C."]),
  ].join(" ");
}

/** The server's address. That of its MCP endpoint is accepted too. */
function addressIn({ server, insecureHttp }: Options): string {
  const url = attempt(() => new URL(server));
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password || url.search)
    throw new UsageError(
      "--server takes an address such as https://well.example.com, with no password or query.",
    );
  if (!isSecureUrl(url) && !insecureHttp) {
    throw new UsageError(
      `The token would cross the network unencrypted to ${url.host}. Use https, or pass --insecure-http on a network that you trust.`,
    );
  }
  return url.origin + url.pathname.replace(/(\/mcp)?\/*$/, "");
}

function tokenIn({ tokenFile }: Options): string {
  let token: string;
  try {
    token = (tokenFile ? readFileSync(tokenFile, "utf8") : (process.env.SESSIONWELL_TOKEN ?? "")).trim();
  } catch (error) {
    throw new UsageError(`--token-file cannot be read: ${messageOf(error)}`);
  }
  if (/^[!-~]+$/.test(token)) return token;
  throw new UsageError(
    token
      ? "The token must be one word, as `sessionwell token create` printed it."
      : "A token is needed: set SESSIONWELL_TOKEN, or pass --token-file.",
  );
}
