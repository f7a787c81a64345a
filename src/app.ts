import { chmodSync, mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { localCaller } from "./access/local-person.ts";
import { Conversations } from "./conversations/conversations.ts";
import { HostChats } from "./conversations/host-chat.ts";
import { IdempotencyKeys } from "./conversations/idempotency.ts";
import type { Caller } from "./core/call.ts";
import { Refusal } from "./core/errors.ts";
import type { Settings } from "./core/settings.ts";
import { migrate } from "./db/migrations.ts";
import { openSqlite } from "./db/sqlite.ts";
import { LocalDevice } from "./device/local/local-device.ts";
import { Dispatcher } from "./dispatch/dispatcher.ts";
import { SessionFiles } from "./sessions/files.ts";
import { Runs } from "./sessions/runs.ts";
import { Sessions } from "./sessions/sessions.ts";
import { SessionStore } from "./sessions/store.ts";

export interface App {
  dispatcher: Dispatcher;
  /** The home's own person. */
  caller: Caller;
}

export async function openApp(settings: Settings): Promise<App> {
  prepareHome(settings.home);
  const db = await openSqlite(join(settings.home, "sessionwell.db"));
  await migrate(db);
  const caller = await localCaller(db);
  const device = new LocalDevice(settings);
  const sessions = new Sessions(new SessionStore(db), device, settings);
  await sessions.reindex(caller);
  const dispatcher = new Dispatcher(
    { sessions, runs: new Runs(sessions, device), files: new SessionFiles(sessions, device) },
    new Conversations(db),
    new HostChats(settings.claudeConfigDir),
    new IdempotencyKeys(db),
  );
  return { dispatcher, caller };
}

/** Whoever can reach the home can reach every session's socket. */
function prepareHome(home: string): void {
  mkdirSync(home, { recursive: true, mode: 0o700 });
  const { uid, mode } = statSync(home);
  if (uid !== process.getuid?.()) {
    throw new Refusal(
      "permission_denied",
      `The home ${home} belongs to another user.`,
      "Set SESSIONWELL_HOME to a folder of your own.",
    );
  }
  if (mode & 0o077) chmodSync(home, 0o700);
}
