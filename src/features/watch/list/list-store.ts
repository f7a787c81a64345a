import { type RawBuilder, sql } from "kysely";
import type { AgentName } from "../../../core/agents.ts";
import { pacer } from "../../../core/timing.ts";
import { position, textList, total } from "../../../infra/db/dialect.ts";
import type { Database } from "../../../infra/db/schema.ts";
import { cloudIdOf } from "../agents/registry.ts";
import { changingIndex, fileSessions, unfiledSessions } from "../index/filing.ts";
import type { Machine, Machines } from "../rows/machines.ts";
import type { Filter } from "../rows/selection.ts";
import { type Watched, watchedWhere } from "../rows/watched.ts";
import type { Searched } from "./search.ts";

const FILED_AT_ONCE = 200;

export type Condition = RawBuilder<unknown>;

/** Queries the sessions that one call may read, by their filed columns. */
export class ListStore {
  private readonly isReadable: Condition;
  private readonly isInWorkspaces: Condition;

  constructor(
    private readonly db: Database,
    private readonly personId: string,
    workspaceIds: string[],
  ) {
    this.isReadable = sql`person_id = ${personId} and workspace_id in (${sql.join(workspaceIds)})`;
    this.isInWorkspaces = sql`s.workspace_id in (${sql.join(workspaceIds)})`;
  }

  /** Files the sessions that no write has filed: those with no transcript yet, and all of them after an upgrade. */
  async fileTheRest(): Promise<void> {
    const { db, personId } = this;
    const pace = pacer();
    const ids = await unfiledSessions(db, personId, true);
    for (let at = 0; at < ids.length; at += FILED_AT_ONCE) {
      await changingIndex(db, personId, (tx) =>
        fileSessions(tx, personId, ids.slice(at, at + FILED_AT_ONCE)),
      );
      await pace();
    }
  }

  withIds(sessionIds: string[]): Promise<Watched[]> {
    return this.among(textList(this.db, sessionIds));
  }

  async idsStartingWith(start: string): Promise<string[]> {
    const { rows } = await sql<{ session_id: string }>`select session_id from watched_sessions
      where ${this.isReadable} and watch_state <> 'removed' and ${position(this.db)}(session_id, ${start}) = 1
      order by session_id limit 5`.execute(this.db);
    return rows.map(({ session_id }) => session_id);
  }

  /** The sessions that are not settled, and those named in `sessionIds`. */
  changing(sessionIds: string[]): Promise<Watched[]> {
    return this.among(sql`(select session_id from watched_sessions
      where person_id = ${this.personId} and lively_until_ms > ${Date.now()}
      union select * from ${textList(this.db, sessionIds)} as named)`);
  }

  /** The local sessions that the links among these are bridged to. */
  async bridgedTo(sessions: Watched[]): Promise<Watched[]> {
    const links = sessions.map(({ session_id }) => session_id).filter(cloudIdOf);
    if (links.length === 0) return [];
    return this.among(sql`(select session_id from watched_sessions
      where person_id = ${this.personId} and bridged_to in ${textList(this.db, links)})`);
  }

  /** The filter that `matches` applies to a row, as SQL, for all sessions but the changing ones. */
  settledCondition(filter: Filter, machines: Machines, changing: Watched[]): Condition {
    const { agent, watch_state, activity, project, since, until } = filter;
    const ids = changing.map(({ session_id }) => session_id);
    const conditions = [
      this.isReadable,
      sql`list_key is not null`,
      agent && sql`agent = ${agent}`,
      watch_state && sql`watch_state = ${watch_state}`,
      activity && sql`${activityOn(machines)} = ${activity}`,
      project && this.isInProject(project.toLowerCase()),
      since !== undefined && sql`active_ms >= ${since}`,
      until !== undefined && sql`started_ms <= ${until}`,
      sql`session_id not in ${textList(this.db, ids)}`,
    ];
    return sql.join(conditions.filter(Boolean), sql` and `);
  }

  page(condition: Condition, after: string | undefined, most: number): Promise<Watched[]> {
    return this.among(sql`(select session_id from watched_sessions
      where ${condition} and list_key > ${after ?? ""} order by list_key limit ${most})`);
  }

  async count(condition: Condition): Promise<number> {
    const query = sql<{ count: number }>`select count(*) as count from watched_sessions where ${condition}`;
    return (await query.execute(this.db)).rows[0]?.count ?? 0;
  }

  /** How many sessions each agent has. */
  async sizes(): Promise<{ agent: AgentName; size: number }[]> {
    const query = sql<{ agent: AgentName; size: number }>`select agent, ${total(this.db, "sessions")} as size
      from watched_totals where ${this.isReadable} group by agent order by agent`;
    return (await query.execute(this.db)).rows;
  }

  /** What a search needs of the sessions that meet the condition. `sessionIds`, if given, narrows them. */
  async searched(condition: Condition, sessionIds: string[] | undefined): Promise<Searched[]> {
    type Row = { id: string; labels: string; active_ms: number | null; is_listing: 0 | 1 };
    // The limit keeps the inner query a look-up by id.
    const { rows } = await sql<Row>`select session_id as id, labels, active_ms, is_listing from (
      select * from watched_sessions where person_id = ${this.personId}
        ${sessionIds ? sql`and session_id in ${textList(this.db, sessionIds)}` : sql``}
      limit ${Number.MAX_SAFE_INTEGER}) as chosen where ${condition}`.execute(this.db);
    return rows.map(({ id, labels, active_ms, is_listing }) => ({
      id,
      labels: JSON.parse(labels),
      activeMs: active_ms,
      isListing: is_listing === 1,
    }));
  }

  private among(sessionIds: RawBuilder<unknown>): Promise<Watched[]> {
    return watchedWhere(
      this.db,
      this.personId,
      sql`${this.isInWorkspaces} and s.session_id in ${sessionIds}`,
    );
  }

  private isInProject(project: string): Condition {
    return project.startsWith("/")
      ? sql`${position(this.db)}(lower_folder || '/', ${project === "/" ? project : `${project}/`}) = 1`
      : sql`${position(this.db)}(lower_folder, ${project}) > 0`;
  }
}

function activityOn({ laptops, otherwise }: Machines): RawBuilder<unknown> {
  const onLaptops = [...laptops].map(
    ([id, laptop]) => sql`when laptop_id = ${id} then ${settledCountOn(laptop)}`,
  );
  return sql`case when watch_state <> 'watching' then 'unknown' ${sql.join(onLaptops, sql` `)} else ${settledCountOn(otherwise)} end`;
}

/** Where an agent writes live files, a quiet session without one has ended. */
function settledCountOn({ isSilent, live }: Machine): RawBuilder<unknown> {
  if (isSilent) return sql`'unknown'`;
  if (live.withLiveFiles.length === 0) return sql`resting`;
  return sql`case when agent in (${sql.join(live.withLiveFiles)}) and resting <> 'failed' then 'ended' else resting end`;
}
