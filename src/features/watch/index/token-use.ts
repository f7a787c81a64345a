/** Tokens and costs over time, for `sessionwell usage` and the page's chart. */
import { sql } from "kysely";
import type { AgentName } from "../../../core/agents.ts";
import type { Returned } from "../../../core/tool.ts";
import { asJson, thenJoin } from "../../../infra/db/dialect.ts";
import type { Database } from "../../../infra/db/schema.ts";
import { costFrom } from "../costs/cost.ts";
import { currentLimits, latestLimits } from "../costs/plan-limits.ts";
import { loadPrices } from "../costs/prices.ts";
import type { tokensOverTime } from "../rows/shapes.ts";
import {
  type Batch,
  batchColumns,
  COUNTS_HERE,
  RESPONSE_SECONDS,
  sumsBy,
  transcriptColumns,
} from "./token-counts.ts";

type Answer = Returned<typeof tokensOverTime>;

/** No plan has a longer window, so an older transcript says nothing about a limit now. */
const LONGEST_WINDOW_MS = 32 * 86_400_000;

export async function useSince(
  db: Database,
  personId: string,
  workspaceIds: string[],
  since: Date,
): Promise<Answer["use"]> {
  const prices = await loadPrices();
  // A subagent works for its chat's project, wherever it runs. Its own folder serves once the chat is gone.
  const { rows } = await sql<Batch & { project: string | null; agent: AgentName }>`
    with t as materialized (
      select ${transcriptColumns(db)}, agent, coalesce(
        (select folder from watched_sessions s where s.person_id = file.person_id and s.session_id = file.session_id),
        ${asJson(db, sql`summary`)} ->> 'cwd') as project
      from transcripts file
      where person_id = ${personId} and workspace_id in (${sql.join(workspaceIds)}) and mtime_ms >= ${since.getTime()})
    select ${batchColumns(db, prices)}, t.project, t.agent
    from t ${thenJoin(db)} watched_responses own using (transcript_id)
    where ${RESPONSE_SECONDS} >= ${Math.floor(since.getTime() / 1000)} and ${COUNTS_HERE}
    group by 1, 2, 3, t.project, t.agent order by 1, t.project nulls first, t.agent, 2 nulls first`.execute(
    db,
  );
  const sums = sumsBy(rows, prices, (row) =>
    JSON.stringify([row.quarter, row.project, row.agent, row.model]),
  );
  return [...sums.values()].map(({ first: { project, agent }, atMs, model, tokens, nanoUsd, unpriced }) => ({
    at: new Date(atMs).toISOString(),
    project,
    agent,
    model,
    tokens,
    ...costFrom(nanoUsd, unpriced),
  }));
}

export async function planLimitsOf(
  db: Database,
  personId: string,
  workspaceIds: string[],
): Promise<Answer["plan_limits"]> {
  const { rows } = await sql<{ agent: AgentName; limits: string }>`
    select agent, ${asJson(db, sql`summary`)} ->> 'planLimits' as limits from transcripts
    where person_id = ${personId} and workspace_id in (${sql.join(workspaceIds)})
      and mtime_ms >= ${Date.now() - LONGEST_WINDOW_MS} and summary like '%"planLimits":[%'`.execute(db);
  return latestLimits(
    rows.map(({ agent, limits }) => ({ agent, plan_limits: currentLimits(JSON.parse(limits)) })),
  );
}
