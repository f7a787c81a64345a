import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { SandboxName, Settings } from "../../core/settings/settings.ts";
import { confines, NO_SANDBOX } from "../../core/settings/settings.ts";
import { Supplied } from "../../core/supplied.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { PythonFinder } from "../../runtime/local/python-finder.ts";
import { strongestSandbox } from "../../runtime/sandbox/back-ends/registry.ts";
import { DemoAgent } from "./demo-agent.ts";

const ORDERS = 5000;
const REGIONS = ["east", "north", "south", "west"];

const WITH_PANDAS = {
  load: `import os, pandas as pd
sales = pd.read_csv(os.environ["PROJECT"] + "/sales.csv")
totals = sales.groupby("region").amount.sum().to_dict()
totals`,
  chart: `import matplotlib.pyplot as plt
plt.bar(totals.keys(), totals.values());`,
};

const WITH_PYTHON_ALONE = {
  load: `import csv, os
sales = list(csv.DictReader(open(os.environ["PROJECT"] + "/sales.csv")))
regions = sorted({row["region"] for row in sales})
totals = {r: sum(int(row["amount"]) for row in sales if row["region"] == r) for r in regions}
totals`,
  chart: `for region, total in totals.items():
    print(f"{region:6}", "#" * (total // 5000))`,
};

export async function demo(settings: Settings): Promise<void> {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "sessionwell-demo-")));
  const [home, project] = [join(root, "state"), join(root, "project")];
  const agent = new DemoAgent();
  const cleanUp = () => agent.leave().finally(() => removeTree(root));
  process.once("SIGINT", () => void cleanUp().finally(() => process.exit(130)));
  try {
    mkdirSync(project);
    const totals = writeSales(project);
    const finder = new PythonFinder({ ...settings, home });
    const sandbox = await sandboxFor(settings, finder);
    // The demo's server has another project, and would take this folder's programs for the person's.
    const python = await finder.ownPython();
    await agent.connect({
      PATH: new Supplied().ownPath().join(":"),
      HOME: join(root, "home"),
      CLAUDE_CONFIG_DIR: join(root, "claude"),
      SESSIONWELL_HOME: home,
      SESSIONWELL_PROJECT: project,
      SESSIONWELL_PYTHON: python,
      SESSIONWELL_SANDBOX: sandbox,
    });
    await tellStory(agent, totals);
    console.log("\nEvery step above was checked, and the temporary home is deleted now.");
  } finally {
    await cleanUp();
  }
}

/** The demo runs only its own code, so it goes on where a server would refuse. */
async function sandboxFor(settings: Settings, finder: PythonFinder): Promise<SandboxName> {
  if (!confines(settings.sandbox)) console.log("SESSIONWELL_SANDBOX is none, so this demo runs unconfined.");
  if (settings.sandbox !== "auto") return finder.sandbox();
  const { name, obstacle } = await strongestSandbox(finder);
  if (!name) console.log(`No sandbox works here, so this demo runs unconfined. ${obstacle?.remedy}`);
  return name ?? NO_SANDBOX;
}

/** Returns the totals by region as Python prints them, worked out here to check the session's. */
function writeSales(project: string): string {
  const orders = Array.from({ length: ORDERS }, (_, order) => ({
    region: REGIONS[order % REGIONS.length],
    amount: 10 + ((order * 37) % 50) * (1 + (order % REGIONS.length)),
  }));
  const lines = orders.map(({ region, amount }, order) => `${order},${region},${amount}\n`);
  writeFileSync(join(project, "sales.csv"), `order,region,amount\n${lines.join("")}`);
  writeFileSync(join(project, ".env"), "API_KEY=made-up\n");
  const totalOf = (name: string) =>
    orders.reduce((sum, { region, amount }) => sum + (region === name ? amount : 0), 0);
  return `{${REGIONS.map((region) => `'${region}': ${totalOf(region)}`).join(", ")}}`;
}

async function tellStory(agent: DemoAgent, totals: string): Promise<void> {
  agent.heading("An agent starts a session");
  const { session_id, sandbox, unenforced, conversation_id } = await agent.call("session_start", {
    name: "sales",
  });
  agent.say(`${session_id}, under ${sandbox}; not enforced: ${String(unenforced) || "nothing"}`);
  const run = (code: string, more = {}) => agent.run({ session_id, code, ...more });
  const trial = await agent.call("execute_code", { session_id, code: "import pandas, matplotlib" });
  const cells = trial.ok ? WITH_PANDAS : WITH_PYTHON_ALONE;

  agent.heading(`It loads a CSV of ${ORDERS} orders from the project, and draws a chart`);
  if (!trial.ok) agent.say("(with the standard library: this Python lacks pandas or matplotlib)");
  assert.equal((await run(cells.load)).result, totals);
  const chart = await run(cells.chart);
  assert.ok(trial.ok ? chart.images === 1 : String(chart.stdout).includes("west   ###"));

  if (!(unenforced as string[]).includes("hidden_files")) {
    agent.heading("The project's secrets stay closed to it");
    const refused = await run('open(os.environ["PROJECT"] + "/.env").read()');
    assert.match(JSON.stringify(refused.blocked), /may hold secrets/);
  }

  agent.heading("A loop hits its timeout, and the variables stay");
  const late = await run('print("searching")\nwhile True: pass', { timeout: 1 });
  assert.deepEqual([late.verdict, late.stdout], ["TLE", "searching\n"]);
  assert.equal((await run("len(sales)")).result, String(ORDERS));

  agent.heading("Its server is killed in the middle of a job");
  const job = await run(
    'import time; time.sleep(1)\nbest = max(totals, key=totals.get)\nprint("best:", best)',
    { background: true },
  );
  await agent.replaceServer();

  agent.heading("A new server finds the job finished and the variables in place");
  const finished = await agent.call("run_inspect", { run_id: job.run_id, wait: 30 });
  agent.show(finished);
  assert.equal(finished.stdout, "best: west\n");
  const after = await run("totals");
  assert.deepEqual([after.result, after.recovered], [totals, undefined]);

  agent.heading("It saves a snapshot, makes a mess, and rolls back");
  await run('open("notes.txt", "w").write("west leads");');
  const { snapshot_id, variables } = await agent.call("session_snapshot", {
    session_id,
    label: "before the experiment",
  });
  agent.say(`${snapshot_id} holds ${(variables as string[]).join(", ")}`);
  await run('totals.clear(); del sales; os.remove("notes.txt")');
  await agent.call("session_snapshot", { action: "restore", snapshot_id, replace: true });
  agent.say("rolled back");
  assert.equal(
    (await run('len(sales), totals["west"] > 0, open("notes.txt").read()')).result,
    `(${ORDERS}, True, 'west leads')`,
  );

  agent.heading("It forks the snapshot, and the two sessions go their own ways");
  const fork = await agent.call("session_snapshot", { action: "restore", snapshot_id });
  agent.say(`in the fork, ${fork.session_id}:`);
  assert.equal(
    (await run('del totals["west"]; max(totals, key=totals.get)', { session_id: fork.session_id })).result,
    "'south'",
  );
  agent.say("in the first session:");
  assert.equal((await run("max(totals, key=totals.get)")).result, "'west'");

  agent.heading("The chat is handed off, and a new one carries on");
  const { ai_session_id, action_id, task_count } = await agent.call("get_ai_session_status", {
    ai_session_id: conversation_id,
  });
  const rules = ["Never round the totals."];
  const handoff_prompt = "Goal: report sales by region. The data is loaded. Next: name the best region.";
  const { resume_phrase } = await agent.call("session_handoff", {
    ai_session_id,
    action_id,
    task_count,
    handoff_prompt,
    rules,
  });
  agent.say(`to paste into the new chat: ${resume_phrase}`);
  await agent.replaceServer();
  const resumed = await agent.call("session_resume", {});
  const [taken] = resumed.sessions as { session_id: string }[];
  agent.say(`the new chat gets the rule "${resumed.rules}" and the session ${taken?.session_id}`);
  assert.deepEqual(resumed.rules, rules);
  const printed = await run("print(best)", { session_id: taken?.session_id });
  assert.deepEqual([printed.stdout, printed.conversation_id], ["west\n", resumed.ai_session_id]);
}
