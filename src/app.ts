import { chmodSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { localCaller } from "./access/local-person.ts";
import { Conversations } from "./conversations/conversations.ts";
import { HostChats } from "./conversations/host-chat.ts";
import { IdempotencyKeys } from "./conversations/idempotency.ts";
import { Newcomers } from "./conversations/newcomers.ts";
import type { Caller } from "./core/call.ts";
import { Refusal } from "./core/errors.ts";
import { isWithin } from "./core/paths.ts";
import { keepReserve } from "./core/reserve.ts";
import type { Settings } from "./core/settings.ts";
import { migrate } from "./db/migrations.ts";
import { openSqlite } from "./db/sqlite.ts";
import { LocalDevice } from "./device/local/local-device.ts";
import { Dispatcher } from "./dispatch/dispatcher.ts";
import { handoffServices } from "./handoffs/services.ts";
import { SessionFiles } from "./sessions/files.ts";
import { Runs } from "./sessions/runs.ts";
import { Sessions } from "./sessions/sessions.ts";
import { SessionStore } from "./sessions/store.ts";
import { SnapshotIndex } from "./snapshots/snapshot-index.ts";
import { Snapshots } from "./snapshots/snapshots.ts";
import { SnapshotStore } from "./snapshots/store.ts";
import { Storage } from "./storage/storage.ts";
import { Watch } from "./watch/watch.ts";

const DATABASE_FILE = "sessionwell.db";

export interface App {
  dispatcher: Dispatcher;
  /** The home's own person. */
  caller: Caller;
}

export async function openApp(settings: Settings): Promise<App> {
  prepareHome(settings);
  const db = await openSqlite(join(settings.home, DATABASE_FILE));
  await migrate(db);
  keepReserve(settings.home);
  const caller = await localCaller(db);
  const device = new LocalDevice(settings);
  const index = new SnapshotIndex(new SnapshotStore(db), device.snapshots, caller);
  const sessions = new Sessions(new SessionStore(db), device, settings, index);
  await sessions.reindex(caller);
  const watch = new Watch(db, settings, {
    person_id: caller.personId,
    workspace_id: caller.workspaces[0].id,
  });
  const conversations = new Conversations(db);
  const dispatcher = new Dispatcher(
    {
      sessions,
      runs: new Runs(sessions, device),
      files: new SessionFiles(sessions, device),
      snapshots: new Snapshots(index, sessions, device),
      storage: new Storage(db, sessions, device),
      watch,
      ...handoffServices({ db, settings, device, sessions, watch, conversations }),
    },
    conversations,
    new HostChats(settings.claudeConfigDir),
    new IdempotencyKeys(db),
    new Newcomers(db),
  );
  return { dispatcher, caller };
}

/** Whoever can reach the home can reach every session's socket. */
function prepareHome({ home, userHome }: Settings): void {
  mkdirSync(home, { recursive: true, mode: 0o700 });
  const { uid, mode } = statSync(home);
  if (uid !== process.getuid?.()) {
    throw new Refusal(
      "permission_denied",
      `The home ${home} belongs to another user.`,
      "Set SESSIONWELL_HOME to a folder of your own.",
    );
  }
  if ((mode & 0o077) === 0) return;
  const names = readdirSync(home);
  const isOthers = !names.includes(DATABASE_FILE) && names.some((name) => name !== "config.json");
  if (isOthers && (mode & 0o022 || isWithin(userHome, home))) {
    throw new Refusal(
      "permission_denied",
      `${home} is a shared folder with other things in it, and a home must be private.`,
      `Set SESSIONWELL_HOME to a folder of its own, such as ${join(home, "sessionwell")}.`,
    );
  }
  chmodSync(home, 0o700);
}
