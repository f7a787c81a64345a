import type { Settings } from "../../core/settings/settings.ts";
import type { Services } from "../../core/tool.ts";
import type { Device } from "../../device/device.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { Clock } from "../../infra/home/clock.ts";
import type { Conversations } from "../conversations/conversations.ts";
import type { HookFiles } from "../conversations/hook-files.ts";
import type { Sessions } from "../sessions/sessions.ts";
import { SessionStore } from "../sessions/store.ts";
import type { Watch } from "../watch/watch.ts";
import { Advisor } from "./advisor.ts";
import { HandoffArchives } from "./archives.ts";
import { BriefFiles, noBriefs } from "./briefs.ts";
import { type CallingChat, LocalChat } from "./calling-chat.ts";
import { EndedChats } from "./ended-chats.ts";
import { TranscriptHandoffs } from "./from-transcript.ts";
import { Handoffs } from "./handoffs.ts";
import { Observer } from "./observer.ts";
import { ProgressStore } from "./progress-store.ts";
import { Resumes } from "./resumes.ts";
import { HandoffReviews } from "./reviews.ts";
import { Rules } from "./rules.ts";
import { SessionCopies } from "./session-copies.ts";
import { HandoffStore } from "./store.ts";

interface Parts {
  db: Database;
  settings: Settings;
  device: Device;
  sessions: Sessions;
  watch: Watch;
  conversations: Conversations;
  hookFiles: HookFiles;
  clock: Clock;
  /** Set on a team server, whose callers are on other machines. */
  remoteChat: CallingChat | undefined;
}

export function handoffServices({
  db,
  settings,
  device,
  sessions,
  watch,
  conversations,
  hookFiles,
  clock,
  remoteChat,
}: Parts): Pick<
  Services,
  | "advisor"
  | "briefs"
  | "endedChats"
  | "handoffs"
  | "handoffReviews"
  | "resumes"
  | "rules"
  | "transcriptHandoffs"
  | "handoffArchives"
> {
  const store = new HandoffStore(db);
  const progress = new ProgressStore(db);
  const chat = remoteChat ?? new LocalChat(settings, hookFiles, device.git, watch);
  const copies = new SessionCopies(sessions, device);
  const observer = new Observer(device, new SessionStore(db), progress, chat);
  const handoffs = new Handoffs(db, store, progress, observer, settings.handoffTasks, clock);
  const transcriptHandoffs = new TranscriptHandoffs(
    watch,
    conversations,
    progress,
    store,
    observer,
    handoffs,
    chat,
  );
  const endedChats = new EndedChats(watch, conversations, store, transcriptHandoffs, chat);
  const resumes = new Resumes(db, store, progress, copies, device, chat, endedChats, clock);
  return {
    // A model must not be told of a tool that it does not have.
    advisor: settings.toolsets.includes("handoff")
      ? new Advisor(progress, new SessionStore(db), chat, settings.handoffTasks)
      : undefined,
    briefs: settings.team ? noBriefs : new BriefFiles(db, hookFiles),
    handoffs,
    resumes,
    handoffReviews: new HandoffReviews(store, resumes, device, chat, endedChats),
    rules: new Rules(db, progress, chat),
    transcriptHandoffs,
    endedChats,
    handoffArchives: new HandoffArchives(db, store, resumes, copies, device, settings, clock),
  };
}
