import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { errnoOf, messageOf, Refusal } from "../../core/errors.ts";
import { smallText } from "../../core/paths.ts";
import { hookSettings } from "../hooks/registration.ts";
import type { Client } from "./clients.ts";
import { type ConfigFile, type Content, readContent, updateFile } from "./config-file.ts";
import type { Table } from "./format.ts";
import { type Change, documentIn, edit } from "./format.ts";
import { hasPlugin, ourHooksIn, withHooks, wordsOf } from "./hook-entries.ts";
import { entryIn, homeOf, type Launch, withoutServer, withServer } from "./server-entry.ts";
import type { UndoNotes } from "./undo-notes.ts";

/** One file's part of a set-up or a removal. */
export interface Step {
  client: Client;
  subject: "server" | "hooks";
  file: ConfigFile;
  /** Absent when Sessionwell is to be taken out. */
  add?: Change;
  remove: Change;
  note?: string;
  /** What the person must still do in the client. */
  next?: string | undefined;
}

export interface Outcome {
  action: "add" | "update" | "remove" | "none" | "failed";
  error?: string;
  remedy?: string;
}

/** With no `launch`, the steps of a removal. */
export function stepsOf(client: Client, launch: Launch | undefined): Step[] {
  const { servers, hooks } = client;
  const server: Step = {
    client,
    subject: "server",
    file: servers,
    remove: (all) => withoutServer(all, servers),
  };
  const hook: Step | undefined = hooks && {
    client,
    subject: "hooks",
    file: hooks,
    remove: (all) => withHooks(all, {}, hooks.keepsPlaces),
  };
  const steps = hook ? [server, hook] : [server];
  if (!launch) return steps;

  const home = launch.env.SESSIONWELL_HOME;
  const isPlugged = usesPlugin(client);
  const entry = peek(servers, (all) => entryIn(all, servers));
  if (entry || !isPlugged) server.add = (all) => withServer(all, servers, launch);
  if (isPlugged) server.note = entry ? "The plugin has a server too: remove one." : "The plugin provides it.";
  else if ((homeOf(entry) ?? home) !== home) server.note = `Its home until now is ${homeOf(entry)}.`;
  if (hook && isPlugged) hook.note = "The plugin provides them.";
  else if (hook && hooks) {
    const agent = hooks.agent ? ["--agent", hooks.agent] : [];
    const wanted = hookSettings(
      [launch.node, launch.main, "hook", ...agent, "--home", home],
      hooks.events,
      hooks.name,
    );
    const add: Change = (all) => withHooks(all, wanted, hooks.keepsPlaces);
    hook.add = add;
    if (whyHooksAreUnused(client, add)) hook.next = hooks.trust?.step;
  }
  return steps;
}

export function preview(step: Step): Outcome {
  try {
    const text = readContent(step.file.path) ?? "";
    if (edit(text, step.file.format, step.add ?? step.remove) === text) return { action: "none" };
    if (!step.add) return { action: "remove" };
    return { action: edit(text, step.file.format, step.remove) === text ? "add" : "update" };
  } catch (error) {
    return failure(error);
  }
}

/** Gives an outcome only if it fails. */
export function perform({ file, add, remove }: Step, notes: UndoNotes): Promise<Outcome | undefined> {
  function change(content: Content): Content {
    const text = content ?? "";
    const stripped = edit(text, file.format, remove);
    if (!add) return stripped === text ? content : notes.originalOf(file.path, stripped);
    const added = edit(text, file.format, add);
    if (stripped === text) notes.keep(file.path, edit(added, file.format, remove), content);
    return added;
  }
  return updateFile(file, change).then(() => undefined, failure);
}

/** Why the client would not run Sessionwell's hooks, once its file has had the change. */
function whyHooksAreUnused({ hooks, servers }: Client, change: Change = (all) => all): string | undefined {
  const trust = hooks?.trust;
  return (
    trust && peek(hooks, (all) => peek(servers, (config) => trust.whyUnused(hooks.path, change(all), config)))
  );
}

export function usesPlugin({ hooks }: Client): boolean {
  return (hooks && peek(hooks, hasPlugin)) ?? false;
}

/** Undefined for a file that cannot be read, which a preview reports. */
export function peek<T>(file: ConfigFile, look: (document: Table) => T): T | undefined {
  try {
    return look(documentIn(readContent(file.path) ?? "", file.format));
  } catch {
    return undefined;
  }
}

function failure(error: unknown): Outcome {
  if (error instanceof Refusal) return { action: "failed", error: error.message, remedy: error.remedy };
  if (!errnoOf(error)) throw error;
  const remedy = "Check that you can read and write the file and its folder, and run this again.";
  return { action: "failed", error: messageOf(error), remedy };
}

export function isNamedBy(clients: Client[], path: string): boolean {
  const files = clients.flatMap(({ servers, hooks }) => (hooks ? [servers, hooks] : [servers]));
  // The last two names need no quoting in any format.
  return files.some((file) => smallText(file.path).includes(path.split("/").slice(-2).join("/")));
}

export interface Registration {
  name: string;
  /** A program that the client's entry or hooks name, and that is no longer there. */
  gone?: string;
  /** Why a client that has hooks does not run Sessionwell's, and the next step where `setup` is not that. */
  unhooked?: { reason: string; step?: string | undefined } | undefined;
}

export function registrationsIn(clients: Client[]): Registration[] {
  return clients.flatMap((client) => {
    const entry = peek(client.servers, (all) => entryIn(all, client.servers));
    const hooks = (client.hooks && peek(client.hooks, ourHooksIn)) ?? [];
    const programs = [...programsOf(entry ?? {}), ...hooks.flatMap((hook) => wordsOf(hook).slice(0, 2))];
    const gone = programs.find((path) => isAbsolute(path) && !existsSync(path));
    const isPlugged = usesPlugin(client);
    const reason = whyHooksAreUnused(client);
    const isBare = client.hooks && !isPlugged && hooks.length === 0;
    const unhooked = isBare
      ? { reason: "no hooks" }
      : reason
        ? { reason, step: client.hooks?.trust?.step }
        : undefined;
    const name = client.name + (isPlugged ? " (plugin)" : "");
    return entry || isPlugged || gone ? [{ name, gone, unhooked }] : [];
  });
}

function programsOf({ command, args }: Table): string[] {
  return [command, Array.isArray(args) ? args[0] : ""].map(String);
}
