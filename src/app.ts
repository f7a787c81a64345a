import type { Caller } from "./core/call.ts";
import type { Settings } from "./core/settings/settings.ts";
import type { Services } from "./core/tool.ts";
import type { Broadcast, Device } from "./device/device.ts";
import { Dispatcher } from "./dispatch/dispatcher.ts";
import { Changes } from "./features/changes/changes.ts";
import { Conversations } from "./features/conversations/conversations.ts";
import { HookFiles } from "./features/conversations/hook-files.ts";
import { HostChats } from "./features/conversations/host-chat.ts";
import { IdempotencyKeys } from "./features/conversations/idempotency.ts";
import { NewConnections } from "./features/conversations/new-connections.ts";
import { handoffServices } from "./features/handoffs/services.ts";
import { Notebooks } from "./features/notebooks/notebooks.ts";
import { NotebookViews } from "./features/notebooks/page/notebook-views.ts";
import { Access } from "./features/sessions/access.ts";
import { SessionFiles } from "./features/sessions/files.ts";
import { Histories } from "./features/sessions/histories.ts";
import { inheritance } from "./features/sessions/ownership.ts";
import { Runs } from "./features/sessions/runs.ts";
import { Sessions } from "./features/sessions/sessions.ts";
import { SessionStore } from "./features/sessions/store.ts";
import { SnapshotIndex } from "./features/snapshots/snapshot-index.ts";
import { Snapshots } from "./features/snapshots/snapshots.ts";
import { SnapshotStore } from "./features/snapshots/store.ts";
import { Storage } from "./features/storage/storage.ts";
import { OwnMachine } from "./features/watch/source.ts";
import { Watch } from "./features/watch/watch.ts";
import { oncePerGeneration } from "./infra/db/records/checks.ts";
import { openDatabase, requireNoCluster } from "./infra/db/records/home-database.ts";
import type { Database } from "./infra/db/schema.ts";
import { Clock } from "./infra/home/clock.ts";
import { prepareHome } from "./infra/home/home.ts";
import { elsewhereNote } from "./infra/home/machines.ts";
import { keepReserve } from "./infra/home/reserve.ts";
import { allowCommand } from "./runtime/grants/grants.ts";
import { localDevice } from "./runtime/local/local-device.ts";
import { Audit } from "./team/access/audit.ts";
import { localCaller } from "./team/access/local-person.ts";
import { Tokens } from "./team/access/tokens.ts";
import { Workspaces } from "./team/access/workspaces.ts";
import { Fleet } from "./team/devices/fleet.ts";
import { LaptopChat } from "./team/laptop-sync/server/laptop-chat.ts";
import { LaptopStore } from "./team/laptop-sync/server/laptop-store.ts";
import { Questions } from "./team/laptop-sync/server/questions.ts";
import { SyncedSessions } from "./team/laptop-sync/server/synced-sessions.ts";
import { TeamLimits } from "./team/limits/team-limits.ts";

export interface App {
  db: Database;
  tokens: Tokens;
  dispatcher: Dispatcher;
  device: Device;
  /** Checks of a cluster's services. Each throws a refusal that says what is wrong. */
  checks?: Record<"nats" | "s3", () => Promise<unknown>> | undefined;
  /** Carries cancellations among a cluster's front ends. */
  cancellations?: Broadcast | undefined;
  /** Each person's limits, which only a team server has. */
  limits: TeamLimits | undefined;
  /** What calls ask of people's laptops. */
  questions: Questions;
  /** The home's own person. */
  caller: Caller;
}

export async function openApp(settings: Settings): Promise<App> {
  prepareHome(settings);
  const db = await openDatabase(settings);
  if (settings.databaseUrl && !settings.cluster) await requireNoCluster(db);
  keepReserve(settings.home);
  const clock = new Clock(settings.home);
  clock.note();
  const caller = await localCaller(db);
  const cluster =
    settings.cluster && (await (await import("./cluster/front/cluster-device.ts")).openCluster(settings, db));
  const unlimited = cluster ?? localDevice(settings);
  const limits = settings.team ? new TeamLimits(settings, db, unlimited) : undefined;
  const device = limits?.device ?? unlimited;
  const conversations = new Conversations(db);
  const hookFiles = new HookFiles(settings.home);
  const questions = new Questions(db);
  const parts = { db, settings, device, caller, conversations, hookFiles, questions, clock };
  const { services, reindex } = openServices(parts);
  const refreshIndex = oncePerGeneration(db, reindex);
  await refreshIndex();
  const dispatcher = new Dispatcher(
    services,
    conversations,
    new HostChats(settings.claudeConfigDir, hookFiles, settings.team),
    new IdempotencyKeys(db, clock),
    new NewConnections(db, settings.cluster !== undefined),
    new Workspaces(db),
    new Audit(db, settings.team),
    limits,
    refreshIndex,
    () => (settings.team ? undefined : elsewhereNote(settings)),
  );
  const cancellations = cluster?.wire.broadcast("cancellations");
  const checks = cluster && { nats: () => cluster.wire.check(), s3: () => cluster.store.check() };
  return { db, tokens: new Tokens(db), dispatcher, device, checks, cancellations, limits, questions, caller };
}

interface Parts extends Pick<App, "db" | "device" | "caller" | "questions"> {
  settings: Settings;
  conversations: Conversations;
  hookFiles: HookFiles;
  clock: Clock;
}

function openServices(parts: Parts): { services: Services; reindex: (isFirst: boolean) => Promise<void> } {
  const { db, settings, device, caller, hookFiles } = parts;
  const ownerOrHeir = inheritance(db, caller);
  const index = new SnapshotIndex(new SnapshotStore(db), device.snapshots, ownerOrHeir, settings);
  const sessions = new Sessions(new SessionStore(db), device, settings, index);
  async function reindex(isFirst: boolean): Promise<void> {
    await sessions.reindex(ownerOrHeir);
    // A team server compares its snapshots only once.
    if (!isFirst && settings.team) for (const id of await device.snapshots.ids()) await index.lookFor(id);
  }
  const { source, remoteChat } = settings.team ? chatsOnLaptops(parts) : chatsOnThisMachine(parts);
  const watch = new Watch(db, settings, source);
  const notebooks = new Notebooks(sessions, device, settings);
  const services = {
    sessions,
    access: new Access(sessions, settings, {
      commandFor: allowCommand,
      propose: async (wanted) => (await import("./runtime/local/granting.ts")).proposeGrant(settings, wanted),
    }),
    runs: new Runs(sessions, device),
    histories: new Histories(sessions, device),
    files: new SessionFiles(sessions, device),
    changes: new Changes(sessions, device, settings),
    notebooks,
    notebookViews: new NotebookViews(sessions, notebooks, device),
    snapshots: new Snapshots(index, sessions, device, settings),
    storage: new Storage(db, sessions, device, hookFiles, parts.clock),
    watch,
    fleet: new Fleet(db, settings.cluster !== undefined),
    ...handoffServices({ ...parts, sessions, watch, remoteChat }),
  };
  return { services, reindex };
}

function chatsOnLaptops({ db, questions }: Parts) {
  const laptops = new LaptopStore(db);
  return { source: new SyncedSessions(laptops), remoteChat: new LaptopChat(laptops, questions) };
}

function chatsOnThisMachine({ db, settings, caller }: Parts) {
  const owner = { person_id: caller.personId, workspace_id: caller.workspaces[0].id };
  return { source: new OwnMachine(db, settings, owner), remoteChat: undefined };
}
