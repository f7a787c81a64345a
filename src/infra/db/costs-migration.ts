/** What a response's price depends on, and the costs of transcripts and of lists. */
import type { Step } from "./dialect.ts";
import { trigger } from "./watch-list-migration.ts";

const KEY = ["person_id", "workspace_id", "agent"];

const countCost = (row: "old" | "new") =>
  `insert into watched_totals (${KEY}, sessions, input, output, cache_write, cache_read, cost)
    values (${KEY.map((column) => `${row}.${column}`)}, 0, 0, 0, 0, 0, ${row === "old" ? "-" : ""}${row}.cost)
    on conflict (${KEY}) do update set cost = watched_totals.cost + excluded.cost`;

export const COSTS: Step[] = [
  ...["model text", "hour_cache_write bigint", "prompt bigint"].map(
    (column) => `alter table watched_responses add column ${column}`,
  ),
  ...["cost bigint not null default 0", "unpriced text", "prices_edition integer"].map(
    (column) => `alter table transcripts add column ${column}`,
  ),
  "alter table watched_totals add column cost numeric not null default 0",
  // No response that is indexed so far has its model, and none may pass for free until the next list prices them.
  `update transcripts set unpriced = 'unknown model', prices_edition = 0
    where input > 0 or output > 0 or cache_write > 0 or cache_read > 0`,
  "create index transcripts_by_prices on transcripts (person_id, prices_edition) where prices_edition is not null",
  `create index transcripts_unpriced on transcripts (${KEY}, unpriced) where unpriced is not null`,
  trigger("cost_added", "insert on transcripts", "new.cost <> 0", countCost("new")),
  trigger("cost_deleted", "delete on transcripts", "old.cost <> 0", countCost("old")),
  trigger(
    "cost_recounted",
    "update of workspace_id, agent, cost on transcripts",
    "old.workspace_id <> new.workspace_id or old.agent <> new.agent or old.cost <> new.cost",
    countCost("old"),
    countCost("new"),
  ),
];
