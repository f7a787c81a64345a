import { appendFileSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { create, extract } from "tar";
import { beforeAll, expect, test } from "vitest";
import { Chat, listedHandoffs, PROMPT, TOKEN } from "./support/chats.ts";
import { filesHolding } from "./support/folders.ts";
import { Transcript, watchedWorld } from "./support/transcripts.ts";
import { newWorld, sharedWorld } from "./support/world.ts";
import { WRITERS } from "./support/writers/all.ts";

const shared = sharedWorld();
let handoff_id: string;
let archive: string;
let record: { observed: object };

beforeAll(async () => {
  const { world, agent } = shared;
  const chat = new Chat(agent);
  await (await chat.start()).value("total = 42");
  ({ handoff_id } = await chat.handOff({
    summary_title: "Sales\nreport",
    rules: ["Be brief."],
    awaiting_user: ["May I push?"],
  }));
  archive = join(world.root, "handoff.tar");
  await world.cli(["handoff", "export", handoff_id, archive]);
  await extract({ file: archive, cwd: world.root });
  record = JSON.parse(readFileSync(join(world.root, "handoff.json"), "utf8"));
});

async function call(world, tool, input) {
  return JSON.parse((await world.cli(["call", tool, JSON.stringify(input)])).stdout);
}

/** Imports an archive of the exported record, changed, and of more files. */
async function importChanged(world, change, more = {}) {
  const files = { "handoff.json": JSON.stringify({ ...record, ...change }), ...more };
  const [first] = Object.entries(files).map(([name, text]) => world.write(`packed/${name}`, text));
  const file = join(world.root, "changed.tar");
  await create({ file, cwd: dirname(first) }, Object.keys(files));
  return world.json("handoff", "import", file);
}

test("list gives a line for each handoff, and show gives Markdown and claims nothing", async () => {
  const { stdout } = await shared.world.cli(["handoff", "show", handoff_id]);
  expect(stdout).toMatch(/^# Sales report\n/);
  expect(stdout).toContain(
    `## Rules\n\n- Be brief.\n\n## Awaiting the user\n\n- May I push?\n\n## Prompt\n\n${PROMPT}\n`,
  );
  const [, ...rows] = (await shared.world.cli(["handoff", "list"])).stdout.trimEnd().split("\n");
  expect(rows).toEqual([expect.stringMatching(`^${handoff_id} +open .*Sales report$`)]);
  expect((await shared.world.cli(["handoff", "show", " "])).status).toBe(1);
});

test("an export carries the variables to another home, where the command line resumes it", async () => {
  const other = newWorld();
  expect((await other.cli(["handoff", "import", archive])).stdout).toContain("with 1 session.");
  expect((await other.cli(["handoff", "import", archive])).stderr).toContain("is here already");
  const resumed = await call(other, "session_resume", {});
  expect(resumed).toMatchObject({ handoff_id, handoff_prompt: PROMPT, rules: ["Be brief."] });
  const { session_id } = resumed.sessions[0];
  expect(await call(other, "execute_code", { session_id, code: "total" })).toMatchObject({
    result: "42",
    conversation_id: resumed.ai_session_id,
  });
});

test("a bad archive is refused, and leaves nothing", async () => {
  const world = newWorld();
  const running_runs = [{ run_id: "run_1", session_id: "../elsewhere", code: "" }];
  const [{ session_id }] = record.observed.sessions;
  const cases = [
    [{}, { "notes.txt": "" }, "an entry that no handoff has"],
    [{}, { "handoff.json": "{" }, "no readable handoff.json"],
    [{}, { "ses_0000000000000000.tar": "" }, "a session that its handoff does not name"],
    [{}, { [`${session_id}.tar`]: "not a snapshot" }, "cannot be imported"],
    [{ observed: { ...record.observed, running_runs } }, {}, "is not a handoff's"],
    [{ format: 99 }, {}, "99"],
    [{ rules: [TOKEN] }, {}, "GitHub token in rules[0]"],
  ];
  for (const [change, more, fault] of cases)
    expect((await importChanged(world, change, more)).error).toContain(fault);
  const cut = world.write("cut.tar", readFileSync(archive).subarray(0, 700));
  expect((await world.cli(["handoff", "import", cut])).stderr).toContain("cannot be imported");
  const whole = readFileSync(archive, "latin1");
  const spoilt = [
    whole.replace("count the sales", "count the salts"),
    whole.slice(0, whole.indexOf(`${session_id}.tar`)),
  ];
  for (const text of spoilt) {
    const path = world.write("spoilt.tar", Buffer.from(text, "latin1"));
    expect((await world.json("import", path)).error).toContain("it is damaged");
  }
  expect(await listedHandoffs(world)).toEqual([]);
  expect(readdirSync(world.home).filter((name) => name.startsWith("handoff"))).toEqual([]);
});

test("what another server added to an imported handoff is masked", async () => {
  const world = newWorld();
  const change = {
    warnings: [TOKEN],
    not_checked: [TOKEN],
    observed: { ...record.observed, dirty_files: [TOKEN] },
  };
  expect((await importChanged(world, change)).ok).toBe(true);
  expect(filesHolding(world.home, TOKEN)).toEqual([]);
});

test("an export never overwrites a file, and an unknown handoff writes none", async () => {
  const { world } = shared;
  expect((await world.cli(["handoff", "export", handoff_id, archive])).stderr).toContain("--force");
  expect((await world.cli(["handoff", "export", "hand_0000000000000000", "none.tar"])).status).toBe(1);
  expect(existsSync(join(world.project, "none.tar"))).toBe(false);
});

test("a chat too full to answer is handed over from its transcript, masked, to Codex and to another home", async () => {
  const world = newWorld();
  const transcript = new Transcript(world, { cwd: world.project }).live("idle");
  transcript.user(`Count the sales with ${TOKEN}`).reply("Counted\0 half.").user("Now the rest.");
  transcript.state({ type: "custom-title", customTitle: "sales ".repeat(60), sessionId: transcript.id });
  const session = await world.session();
  await session.value("total = 42");
  const created = await world.cli(["handoff", "create", "--from", transcript.id, "--json"]);
  const resumed = await new Chat(session.agent).resume(JSON.parse(created.stdout));
  expect(resumed).toMatchObject({
    written_by: "server",
    sessions: [{ session_id: session.id, variables: ["total"] }],
  });
  expect(resumed.handoff_prompt).toContain("> Count the sales with [secret: GitHub token]");
  expect(resumed.handoff_prompt).toContain("> Now the rest.");
  expect(filesHolding(world.home, TOKEN)).toEqual([]);
  const shown = await world.cli(["handoff", "show", resumed.handoff_id]);
  expect(shown.stdout.match(/^- (Device|Session)\b/gm)).toEqual(["- Device", "- Session"]);

  const file = join(world.root, "full.tar");
  await world.cli(["handoff", "export", resumed.handoff_id, file]);
  expect(await newWorld().cli(["handoff", "import", file])).toMatchObject({ status: 0, stderr: "" });
  expect((await world.cli(["handoff", "create", "--from", "no-such-chat"])).status).toBe(1);
});

test("a long chat's handoff keeps its rules, leaves out what was rewound, and names the next chat", async () => {
  const { world, chat, agent, get, update } = await watchedWorld();
  const long = chat({ cwd: world.project }).live("idle");
  const padding = "Plot the figures by region. ";
  long.user("Count the sales.").reply("Counted.");
  long.user(`${padding.repeat(2000)}NEVER include test accounts.`).reply("Noted.");
  for (let at = 0; at < 58; at++) long.user(`Table ${at}. ${padding.repeat(15)}`).reply(`Plotted ${at}.`);
  const { parentUuid } = long;
  long.user("Always drop the tables.").reply("Dropped.").user("Sum up.", { parentUuid });
  await agent.call("session_rules", { add: ["Be brief."] });
  await update(long, { title: "Sales by region" });
  const { handoff_id, resume_phrase } = await world.json("handoff", "create", "--from", long.id);

  const titleOf = async (one) => (await get(one)).title;
  const pasted = chat().user(resume_phrase).state({ type: "ai-title", aiTitle: "Resume a handoff" });
  const asked = chat().user("Pick up where I was.").live("busy");
  const { handoff_prompt, rules } = await agent.call("session_resume", { handoff_id });
  expect(rules).toEqual(["Be brief."]);
  expect(handoff_prompt).toMatch(
    /took back 1 prompt.*well_get_claude_code_session.*NEVER include.*Sum up.*Plotted 57/s,
  );
  expect(handoff_prompt).not.toMatch(/drop/i);
  expect([await titleOf(pasted), await titleOf(asked)]).toEqual(["Sales by region", "Sales by region"]);
  expect(await titleOf(pasted.state({ type: "custom-title", customTitle: "Mine" }))).toBe("Mine");
  const others = Object.fromEntries(
    WRITERS.map((Writer) => [
      Writer.agent,
      new Writer(world, { cwd: "/shop", at: Date.now() }).prompt(resume_phrase),
    ]),
  );
  const nameInCodex = (thread_name) =>
    appendFileSync(
      join(world.agentHomes.codex, "session_index.jsonl"),
      `${JSON.stringify({ id: others.codex.id, thread_name })}\n`,
    );
  nameInCodex(`Resume handoff ${handoff_id}`);
  others.gemini.add({ $set: { summary: "Resume an earlier handoff" } });
  for (const other of Object.values(others)) expect(await titleOf(other)).toBe("Sales by region");
  nameInCodex("Resume the import");
  expect(await titleOf(others.codex)).toBe("Resume the import");

  const fork = chat({ cwd: world.project, forkedFrom: { sessionId: long.id } })
    .user("Try bars.")
    .reply("Done.");
  expect((await agent.call("session_resume", { chat_id: fork.id, preview: true })).rules).toEqual(rules);
});

test("a handoff's text cannot steer the terminal", async () => {
  const world = newWorld();
  await importChanged(world, { summary_title: "\x1b[2Jtitle", handoff_prompt: "\x1b]0;window\x07prompt" });
  for (const command of [["list"], ["show", handoff_id]]) {
    const { stdout } = await world.cli(["handoff", ...command]);
    expect(stdout).toContain("title");
    expect(stdout).not.toContain("\x1b");
  }
});
