import { spawn } from "node:child_process";
import { Chat } from "./chats.ts";
import { shellWithGit } from "./git.ts";
import { fork, snapshot } from "./snapshots.ts";
import { Transcript, usageOf } from "./transcripts.ts";

const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;
const PROJECTS = ["shop", "billing-api", "forecast", "handbook"];

/** Made-up chats, with two weeks of history behind them. */
export function furnishChats(world) {
  world.write("claude/settings.json", '{"autoCompactWindow": 200000}');
  // A process stands in for each running Claude Code. Its arguments make it end with the world.
  const pid = () => spawn("sh", ["-c", "read line", `${world.root}/`]).pid;
  function chat(project, gitBranch, title, minutesAgo, context, reply) {
    const one = new Transcript(world, {
      cwd: `/home/me/${project}`,
      gitBranch,
      at: Date.now() - minutesAgo * MINUTE,
    });
    return one.user(title).reply(reply, { usage: usageOf(9, 900, 3000, context), model: "claude-opus-4-7" });
  }
  const waiting = chat(
    "shop",
    "checkout-v2",
    "Move checkout to the new payments API",
    2,
    161_000,
    "The adapter is in place. The orders table needs one more column.",
  )
    .tool("Edit", { file_path: "/home/me/shop/src/payments/adapter.ts" }, { content: "done" })
    .tool("Bash", { command: "npm test -- checkout" }, { content: "passed" })
    .reply([{ type: "tool_use", id: "ask", name: "Bash", input: { command: "npm run migrate" } }], {
      usage: usageOf(9, 90, 3000, 161_000),
      model: "claude-opus-4-7",
    })
    .live("waiting", { pid: pid(), waitingFor: "permission prompt" });
  const idle = chat(
    "forecast",
    "main",
    "Why did March sales dip?",
    9,
    72_000,
    "The dip is two stock-outs in the north, and not lower demand. The chart is in figures/.",
  ).live("idle", { pid: pid() });
  chat(
    "billing-api",
    "fix/rounding",
    "Find the flaky invoice test",
    1,
    184_000,
    "It fails only at the turn of a month. Trying a fixed clock.",
  ).live("busy", { pid: pid() });
  const ended = chat(
    "handbook",
    "main",
    "Rewrite the onboarding guide",
    200,
    38_000,
    "Done: four pages became two.",
  );
  for (const [index, project] of PROJECTS.entries()) {
    const history = new Transcript(world, { cwd: `/home/me/${project}`, at: Date.now() - 14 * DAY });
    history.user(
      ["Add discount codes", "Export invoices as PDF", "Clean the sales data", "Fix the broken links"][index],
    );
    for (let day = 13; day > 0; day--) {
      history.at = Date.now() - day * DAY;
      const busyness = (((day * 7 + index * 5) % 9) * (day % 7 > 4 ? 1 : 4)) / (index + 1);
      for (let turn = 0; turn < busyness; turn++)
        history.reply("That is done, and the tests pass.", { usage: usageOf(9, 700, 2000, 21_000) });
    }
  }
  return { waiting, idle, ended };
}

const ANALYSIS = `sales = {"north": [52, 61, 38, 66], "south": [44, 47, 49, 55]}
totals = {region: sum(weeks) for region, weeks in sales.items()}; print(totals)`;
const CHART = `import matplotlib.pyplot as plt; plt.figure(figsize=(6, 2.4))
for region, weeks in sales.items(): plt.plot(["Jan", "Feb", "Mar", "Apr"], weeks, label=region)
plt.legend();`;

/** A session with a chart and a fork, handed over twice in a repository that has changed since. */
export async function furnishWork(world, agent) {
  shellWithGit(world, "git init -qb main; git commit -qm Start --allow-empty");
  const [first, second] = [new Chat(agent), new Chat(agent)];
  const session = await first.start({ name: "march-sales" });
  await session.value(ANALYSIS);
  const loaded = await snapshot(session, { label: "Data loaded" });
  await session.value(CHART);
  const copy = await fork(agent, loaded);
  await snapshot(copy, { label: "Without the north" });
  await snapshot(session, { label: "First chart" });
  await second.resume(
    await first.handOff({ summary_title: "Load and chart the sales", rules: ["Never push to main."] }),
  );
  world.write("project/report.md", "draft");
  const handoff = await second.handOff({
    summary_title: "Explain the March dip",
    awaiting_user: ["May I drop the returns?"],
  });
  shellWithGit(world, "git commit -qm 'Later work' --allow-empty");
  return { session: agent.attach(session), copy, handoff };
}
