import { expect, test } from "vitest";
import { tokensOf, usageOf, watchedWorld } from "./support/transcripts.ts";

const SONNET = "claude-sonnet-4-5-20250929";
const use = (model, ...counts) => ({ model, usage: usageOf(...counts) });
const withUsage = (response, more) => ({ ...response, usage: { ...response.usage, ...more } });

test("each response has the price of its own model, date, size and cache", async () => {
  const { chat, get, list, stop, remove } = await watchedWorld();
  const hour = { cache_creation: { ephemeral_5m_input_tokens: 1000, ephemeral_1h_input_tokens: 3000 } };
  const first = { id: "m1", ...withUsage(use(SONNET, 1000, 100, 4000, 10_000), hour) };
  // 3,000 + 1,500 + 3,750 + 18,000 + 3,000 millionths of a dollar.
  const cached = chat().user("Go").reply("a", first);
  expect((await get(cached)).cost_usd).toBe(0.02925);
  const fork = chat({ sessionKind: "bg" })
    .user("Go")
    .reply("a", first)
    .reply("b", use(SONNET, 1000, 0, 0, 0));
  // Only the third request is long, though any two are together.
  const long = chat().user("Go");
  for (const input of [200_000, 100_000, 200_001]) long.reply("a", use(SONNET, input, 0, 0, 0));
  // This model's long-context rates ended on 13 March 2026.
  const dated = chat({ at: Date.parse("2026-03-12T23:59:00Z") }).user("Go");
  dated.reply("a", use("claude-opus-4-6", 300_000, 0, 0, 0)).at += 120_000;
  dated.reply("b", use("claude-opus-4-6", 300_000, 0, 0, 0));
  const turn = { type: "message", ...usageOf(150_000, 0, 0, 0) };
  const advice = { type: "advisor_message", model: "claude-opus-4-7", ...usageOf(5000, 400, 0, 0) };
  const answer = {
    id: "m2",
    ...withUsage(use(SONNET, 300_000, 0, 0, 0), { iterations: [turn, advice, turn] }),
  };
  const advised = chat().user("Go").reply("a", answer).reply("b", answer);
  const rows = await Promise.all([cached, fork, long, dated, advised].map((one) => get(one)));
  expect(rows.map(({ cost_usd }) => cost_usd)).toEqual([0.02925, 0.003, 2.100006, 4.5, 0.935]);
  expect(rows[4]).toMatchObject({ tokens: tokensOf(305_000, 400, 0, 0), context_tokens: 150_000 });
  const { totals } = await list();
  expect([totals.cost_usd, totals.unpriced_models]).toEqual([7.567256, undefined]);

  const local = chat()
    .user("Go")
    .reply("a", use("home-made", 5, 5, 0, 0));
  fork.reply("c", withUsage(use(SONNET, 5, 5, 0, 0), { speed: "fast" }));
  expect(await get(local)).toMatchObject({ cost_usd: null, unpriced_models: ["home-made"] });
  expect(await get(fork)).toMatchObject({ cost_usd: 0.003, unpriced_models: [`${SONNET} (fast)`] });
  expect((await list()).totals.unpriced_models).toEqual([`${SONNET} (fast)`, "home-made"]);
  for (const one of [local, long, cached]) await stop(one).then(() => remove(one));
  expect((await list()).totals).toMatchObject({ cost_usd: 5.46725, unpriced_models: [`${SONNET} (fast)`] });
  expect((await get(fork)).cost_usd).toBe(0.03225);
});

test("usage groups by the person's calendar, and gives subagents to their chat's project", async () => {
  const { world, chat, list } = await watchedWorld({ TZ: "Asia/Kolkata" });
  const dollars = (count) => use("claude-haiku-4-5", count * 1e6, 0, 0, 0);
  // In Kolkata this is the last minute of a Sunday, and of August.
  const main = chat({ at: Date.parse("2025-08-31T18:29:00Z") })
    .user("Go")
    .reply("a", dollars(1));
  const at = main.at + 120_000;
  const file = `${main.id}/subagents/agent-a.jsonl`;
  chat({ id: main.id, file, at, isSidechain: true }).reply("b", { ...dollars(2), cwd: "/tmp/worktree" });
  chat({ cwd: "/home/ada/blog", file: "agent-b.jsonl", at: at + 86_400_000, isSidechain: true })
    .reply("c", dollars(4))
    .reply("d", use("home-made", 0, 7, 0, 0));
  const costs = async (by, ...more) =>
    (await world.json("usage", "--by", by, ...more)).rows.map((row) => `${row[by]} ${row.cost_usd}`);
  expect(await costs("day", "--since", "2025-09-01")).toEqual(["2025-09-01 2", "2025-09-02 4"]);
  expect(await costs("week")).toEqual(["2025-08-25 1", "2025-09-01 6"]);
  expect(await costs("month")).toEqual(["2025-08 1", "2025-09 6"]);
  expect(await costs("project")).toEqual(["/home/ada/blog 4", "/home/ada/shop 3"]);
  expect(await costs("model")).toEqual(["claude-haiku-4-5 7", "home-made null"]);
  expect((await list()).totals).toMatchObject((await world.json("usage")).totals);
  const { stdout } = await world.cli(["usage", "--by", "agent"]);
  expect(stdout).toMatch(/claude-code +7,000,000 +7 +0 +0 +\$7\.00\+\n/);
  expect(stdout).toContain("no price for home-made");
  expect((await world.json("usage", "--since", "lately")).error).toMatch(/--since: "lately" is not a time/);
  expect((await world.json("usage", "--since", "2026-02-31")).error).toContain("is not a time");
});

test("a plan's limit shows until its reset", async () => {
  const { world, chat, get } = await watchedWorld({ TZ: "UTC" });
  const limited = (reset, rateLimitType) =>
    chat()
      .user("Go")
      .reply("a", use(SONNET, 100_000, 0, 0, 0))
      .reply("Limit reached", {
        ...{ model: "<synthetic>", isApiErrorMessage: true, error: "rate_limit" },
        quotaLimits: { status: "rejected", resetsAt: Date.parse(reset) / 1000, rateLimitType },
      });
  const [over, current] = [
    limited("2020-01-02T03:00Z", "seven_day"),
    limited("2099-01-02T03:00Z", "five_hour"),
  ];
  expect((await get(over)).plan_limits).toBeUndefined();
  expect((await get(current)).plan_limits).toMatchObject([
    { window_minutes: 300, used_percent: 100, resets_at: "2099-01-02T03:00:00.000Z" },
  ]);
  for (const command of [["usage"], ["watch"], ["watch", "show", current.id]]) {
    const { stdout } = await world.cli(command);
    expect(stdout).toContain("Claude Code plan: 100% of the 5-hour limit used, resets Jan 2, 03:00");
    expect(stdout).toMatch(/\$0\.[36]0/);
    expect(stdout).not.toContain("7-day");
  }
});
