import { sql } from "kysely";
import { AGENT_NAMES, DEFAULT_AGENT } from "../../../core/agents.ts";
import type { Caller } from "../../../core/call.ts";
import { Refusal } from "../../../core/errors.ts";
import { newToken } from "../../../core/ids.ts";
import { formatBytes, MB } from "../../../core/text.ts";
import { changingIndex } from "../../../features/watch/index/filing.ts";
import { recount } from "../../../features/watch/index/token-counts.ts";
import { activeIn } from "../../../features/watch/source.ts";
import type { Database } from "../../../infra/db/schema.ts";
import { Workspaces } from "../../access/workspaces.ts";
import type { Batch, Hello, Receipt, SentLive, ServerState } from "../wire.ts";
import { liveWithoutText } from "../without-text.ts";
import { BulkErasure } from "./bulk-erasure.ts";
import { isSilent, type Laptop, LaptopStore } from "./laptop-store.ts";
import { liveStateOf } from "./synced-sessions.ts";
import { SyncedTranscripts } from "./synced-transcripts.ts";

/** The most that the server keeps for each person. */
const MOST = { laptops: 100, sessions: 100_000, transcripts: 200_000, characters: 4096 * MB }; // @limit reported

/** Stores what laptops send. Every row that it reads or writes is found by the caller's own person. */
export class SyncReceiver {
  constructor(private readonly db: Database) {}

  async hello(caller: Caller, hello: Hello): Promise<ServerState> {
    const { personId: person_id } = caller;
    const workspace_id = await this.workspaceFor(caller, hello);
    const erasure = new BulkErasure(this.db);
    const serverState = await changingIndex(this.db, person_id, async (tx) => {
      const laptops = new LaptopStore(tx);
      const known = await laptops.of(person_id);
      const before = known.find(({ laptop_id }) => laptop_id === hello.laptop_id);
      if (!before && known.length >= MOST.laptops)
        throw tooMuch(`${MOST.laptops} laptops`, "Report from a home that has reported before.");
      const sends_text = hello.sends_text ? 1 : 0;
      // A `report --once` beside a running reporter must not stop the server from asking that reporter.
      const listens = hello.listens || (before?.listens && !isSilent(before)) ? 1 : 0;
      const isAsBefore =
        before?.sends_text === sends_text &&
        before.listens === listens &&
        before.workspace_id === workspace_id &&
        !isSilent(before);
      const laptop: Laptop = {
        ...{ person_id, laptop_id: hello.laptop_id, workspace_id, name: hello.name },
        sends_text,
        listens,
        revision: isAsBefore ? before.revision : newToken(),
        live: isAsBefore ? before.live : null,
        seen_at: new Date().toISOString(),
      };
      await laptops.put(laptop);
      const transcripts = new SyncedTranscripts(tx, laptop, erasure);
      if (before?.sends_text && !sends_text) await transcripts.eraseText();
      const unwatched = (await closedSessions(tx, caller)).map(({ session_id }) => session_id);
      return {
        revision: laptop.revision,
        workspace_id,
        transcripts: await transcripts.held(),
        unwatched,
        bare: await transcripts.bareSessions(),
        is_text_new: before?.sends_text === 0 && hello.sends_text,
        agents: [...AGENT_NAMES],
      };
    });
    await erasure.finish();
    // The server may have ended between a batch and its count.
    await recount(this.db, person_id);
    return serverState;
  }

  async take(caller: Caller, batch: Batch): Promise<Receipt> {
    const { transcripts, gone, withdrawn, live } = batch;
    const key = { person_id: caller.personId, laptop_id: batch.laptop_id };
    const seen_at = new Date().toISOString();
    if (!live && transcripts.length + gone.length + withdrawn.length === 0) {
      const laptop = await new LaptopStore(this.db).advance(key, batch.revision, { seen_at });
      return { revision: laptop?.revision ?? null };
    }
    const erasure = new BulkErasure(this.db);
    const receipt = await changingIndex(this.db, caller.personId, async (tx) => {
      const laptop = await new LaptopStore(tx).advance(key, batch.revision, {
        seen_at,
        revision: newToken(),
      });
      if (!laptop) return { revision: null };
      if (!caller.workspaces.some(({ id }) => id === laptop.workspace_id))
        throw new Refusal(
          "permission_denied",
          "This token is not for the workspace that the laptop reports to.",
          "Start the reporter again.",
        );
      const synced = new SyncedTranscripts(tx, laptop, erasure);
      await synced.withdraw(withdrawn);
      await synced.markGone(gone);
      if (transcripts.length > 0 || live) await requireRoom(tx, caller.personId);
      let isWhole = true;
      for (const sent of transcripts) {
        const home = await admitSession(
          tx,
          caller,
          laptop,
          sent.session_id,
          sent.summary.isMain === true,
          sent.agent,
        );
        if (home) await synced.take(sent, home);
        else isWhole = false;
      }
      if (live) await keepLive(tx, caller, laptop, live);
      return { revision: isWhole ? laptop.revision : null };
    });
    await recount(this.db, caller.personId);
    await erasure.finish();
    return receipt;
  }

  goodbye(caller: Caller, laptop_id: string): Promise<void> {
    return new LaptopStore(this.db).invalidate({ person_id: caller.personId, laptop_id }, { seen_at: "" });
  }

  private async workspaceFor(caller: Caller, { workspace_id: given, laptop_id }: Hello): Promise<string> {
    const [named, namesake] = caller.workspaces.filter(({ name }) => name === given);
    const scope = await new Workspaces(this.db).resolve(caller, {
      argument: named && !namesake ? named.id : given,
      isFamily: false,
      remembered: async () =>
        (await new LaptopStore(this.db).of(caller.personId)).find((one) => one.laptop_id === laptop_id)
          ?.workspace_id,
    });
    return scope.writeWorkspaceId();
  }
}

/** The sessions that take no updates: those stopped, removed, or in a workspace that this token lacks. */
function closedSessions(tx: Database, { personId, workspaces }: Caller) {
  return tx
    .selectFrom("watched_sessions")
    .select(["session_id", "watch_state"])
    .where("person_id", "=", personId)
    .where((where) =>
      where.or([
        where("watch_state", "<>", "watching"),
        where(
          "workspace_id",
          "not in",
          workspaces.map(({ id }) => id),
        ),
      ]),
    )
    .execute();
}

/** Returns the session's workspace, unless the session is closed. With `isHere` it gets a row, as this laptop's. */
async function admitSession(
  tx: Database,
  caller: Caller,
  { person_id, laptop_id, workspace_id }: Laptop,
  session_id: string,
  isHere: boolean,
  agent = DEFAULT_AGENT,
): Promise<string | undefined> {
  const session = await tx
    .selectFrom("watched_sessions")
    .select(["watch_state", "workspace_id", "laptop_id", "agent"])
    .where((where) => where.and({ person_id, session_id }))
    .executeTakeFirst();
  const home = session?.workspace_id ?? workspace_id;
  const isOpen =
    (session?.watch_state ?? "watching") === "watching" && caller.workspaces.some(({ id }) => id === home);
  if (!isOpen) return undefined;
  if (isHere && (session?.laptop_id !== laptop_id || session.agent !== agent)) {
    await tx
      .insertInto("watched_sessions")
      .values({
        person_id,
        session_id,
        workspace_id,
        laptop_id,
        agent,
        watch_state: "watching",
        added_at: new Date().toISOString(),
      })
      .onConflict((clash) => clash.columns(["person_id", "session_id"]).doUpdateSet({ laptop_id, agent }))
      .execute();
  }
  return home;
}

async function keepLive(tx: Database, caller: Caller, laptop: Laptop, sent: SentLive): Promise<void> {
  const closed = new Map((await closedSessions(tx, caller)).map((row) => [row.session_id, row.watch_state]));
  const live = {
    ...sent,
    running: sent.running.filter(([id]) => closed.get(id) !== "removed"),
    waits: sent.waits.filter(([id]) => !closed.has(id)),
  };
  for (const [sessionId, agent] of activeIn(liveStateOf(live)))
    await admitSession(tx, caller, laptop, sessionId, true, agent);
  const { person_id, laptop_id, revision, sends_text } = laptop;
  await new LaptopStore(tx).advance({ person_id, laptop_id }, revision, {
    live: JSON.stringify(sends_text ? live : liveWithoutText(live)),
  });
}

async function requireRoom(tx: Database, personId: string): Promise<void> {
  const { rows } = await sql<Record<"sessions" | "transcripts" | "characters", number>>`
    select count(*) as transcripts, cast(coalesce(sum(size), 0) as bigint) as characters,
      (select count(*) from watched_sessions where person_id = ${personId} and watch_state <> 'removed') as sessions
    from transcripts where person_id = ${personId} and summary is not null`.execute(tx);
  const { sessions = 0, transcripts = 0, characters = 0 } = rows[0] ?? {};
  if (sessions < MOST.sessions && transcripts < MOST.transcripts && characters < MOST.characters) return;
  throw tooMuch(
    `${MOST.sessions} sessions, ${MOST.transcripts} transcripts and ${formatBytes(MOST.characters)}`,
    "Remove old sessions with `sessionwell watch prune` on the laptop, or report without --text.",
  );
}

function tooMuch(limit: string, remedy: string): Refusal {
  return new Refusal("resource_exhausted", `The server keeps at most ${limit} for one person.`, remedy);
}
