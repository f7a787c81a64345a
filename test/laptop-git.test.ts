import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { HookFiles } from "../src/features/conversations/hook-files.ts";
import { Questions } from "../src/team/laptop-sync/server/questions.ts";
import { Chat } from "./support/chats.ts";
import { Laptop, personOn } from "./support/laptops.ts";
import { needs } from "./support/programs.ts";
import { sharedTeam } from "./support/team.ts";
import { Transcript } from "./support/transcripts.ts";
import { CodexWriter } from "./support/writers/codex.ts";

const shared = sharedTeam();
const FIRST_COMMIT = "git init -qb main; mkdir src; pwd >src/a.py; git add .; git commit -qm one";
const kindsOf = ({ drift }) => drift.map(({ kind }) => kind);

beforeEach((context) => needs(context, "git"));

/** Calls as Claude Code does: with no name for the chat, and the call's own id. */
function statusVia(agent, toolUseId) {
  return agent.call("get_ai_session_status", {}, { _meta: { "claudecode/toolUseId": toolUseId } });
}

test("without a reporter nothing is said of git, and nothing of the server's own machine", async () => {
  const ada = await personOn(shared.team);
  new Laptop(shared.team, ada).sh(FIRST_COMMIT, shared.world.project);
  new Transcript(shared.world, { cwd: shared.world.project }).user("The operator's").live("busy");
  const handoff = await new Chat(ada.agent).handOff({
    handoff_prompt: "Next: mend src/none.py on branch a/b.",
  });
  expect(handoff).toMatchObject({ observed: { device: "", worktree: null, commit: null }, warnings: [] });
  expect(handoff.not_checked[0]).toMatch(/^Git: .*sessionwell report/);

  const colleague = await personOn(shared.team, ada.workspaceId);
  expect((await new Chat(colleague.agent).resume()).candidates).toMatchObject([
    { handoff_id: handoff.handoff_id },
  ]);
  const resumed = await new Chat(ada.agent).resume();
  expect(resumed).toMatchObject({ handoff_id: handoff.handoff_id, drift: [] });
  expect(resumed.not_checked[0]).toMatch(/^Git: .*unknown/);
  for (const own of [shared.world.project, `"${hostname()}"`])
    expect(JSON.stringify(resumed)).not.toContain(own);
  expect(new HookFiles(shared.world.home).openHandoffs()).toBeUndefined();
});

test("facts, warnings and drift come from each person's own laptop", async (context) => {
  needs(context, "bubblewrap");
  const { team } = shared;
  const ada = await personOn(team);
  const [bob, eve] = await Promise.all([personOn(team, ada.workspaceId), personOn(team, ada.workspaceId)]);
  const [fern, oak, elm] = [ada, bob, eve].map((person) => new Laptop(team, person, "fern"));
  const worktree = fern.world.project;
  fern.sh(
    `${FIRST_COMMIT}; git remote add origin https://ada:pw@git.example.test/shop.git; echo 2 >src/a.py`,
  );
  oak.sh(`git clone -q ${worktree} .; echo 1 >c.py; git add .; git commit -qm colleague`);
  elm.sh(FIRST_COMMIT);
  await Promise.all([fern.start(), oak.start(), elm.start()]);

  const author = new Chat(ada.agent);
  await (await author.start()).call("session_write_file", { path: "out/made.csv", content: "1" });
  const handoff = await author.handOff({
    handoff_prompt: "We are on branch fix/cart. See src/a.py, out/made.csv and src/gone.py. Next: test.",
  });
  expect(handoff.observed).toMatchObject({
    ...{ device: "fern", worktree, branch: "main", commit: fern.sh("git rev-parse HEAD") },
    ...{ dirty_files: ["src/a.py"], unpushed_commits: 1, remote: "https://git.example.test/shop.git" },
  });
  expect(handoff.warnings).toEqual([
    "The prompt says the branch is fix/cart, but it is main.",
    "The prompt names the path src/gone.py, which does not exist.",
  ]);
  const preview = (person) => new Chat(person.agent).resume(handoff, { preview: true });
  expect(kindsOf(await preview(ada))).toEqual([]);
  fern.sh("git commit -qam two; echo 1 >new.py");
  expect(kindsOf(await new Chat(ada.agent).resume())).toEqual([
    "new_commits",
    "files_changed",
    "files_no_longer_dirty",
  ]);

  const [clone, unrelated] = await Promise.all([preview(bob), preview(eve)]);
  expect(kindsOf(clone)).toEqual(["worktree_changed", "new_commits", "files_no_longer_dirty"]);
  expect(clone.drift[1].detail).toContain("colleague");
  expect(clone.drift[2].detail).toContain("not in yours");
  expect(kindsOf(unrelated)).toEqual(["worktree_changed"]);
  expect(unrelated.not_checked[0]).toMatch(/not checked.*another repository/);

  elm.sh("git remote add origin git@git.example.test:shop");
  expect(kindsOf(await preview(eve))).toContain("commit_missing");

  fern.reporter.kill("SIGSTOP");
  const asleep = await preview(ada);
  expect(asleep.drift).toEqual([]);
  expect(asleep.not_checked[0]).toMatch(/not checked.*fern did not answer/);
});

test("a call is traced to its chat, and never guessed among several", async () => {
  const ada = await personOn(shared.team);
  const laptop = new Laptop(shared.team, ada);
  const [shop, lab] = ["shop", "lab"].map((name) => join(laptop.world.root, name));
  for (const folder of [shop, lab]) {
    mkdirSync(folder);
    laptop.sh(FIRST_COMMIT, folder);
  }
  const inShop = laptop
    .chat({ cwd: join(shop, "src") })
    .user("Go")
    .live("busy");
  inShop.tool("Bash", { command: "echo private && npm test" }, { content: "" });
  await laptop.start();
  const alone = await statusVia(ada.agent, "toolu_unseen");
  expect(alone.observed).toMatchObject({
    worktree: shop,
    checks: [{ command: "npm test …", outcome: "passed", stale: true }],
  });
  expect(alone.not_checked.join()).toContain("it did not say");

  const inLab = laptop.chat({ cwd: lab }).user("Go").live("busy", { pid: process.ppid });
  const unclear = await statusVia(ada.agent, undefined);
  expect(unclear.observed.worktree).toBeNull();
  expect(unclear.not_checked[0]).toContain("unclear");

  inLab.reply([{ type: "tool_use", id: "toolu_lab", name: "mcp__well__get_ai_session_status", input: {} }]);
  expect(await statusVia(ada.agent, "toolu_lab")).toMatchObject({
    observed: { worktree: lab },
    not_checked: [],
  });
  new HookFiles(laptop.world.home).noteCall(inShop.id, "toolu_shop");
  expect((await statusVia(ada.agent, "toolu_shop")).observed.worktree).toBe(shop);

  // Codex names the chat itself, also in a subagent's call.
  const inCodex = new CodexWriter(laptop.world, { cwd: lab }).prompt("Go").command("pytest", 1);
  const _meta = { threadId: "a-subagent", sessionId: inCodex.id, "x-codex-turn-metadata": {} };
  expect((await ada.agent.call("get_ai_session_status", {}, { _meta })).observed).toMatchObject({
    worktree: lab,
    checks: [{ outcome: "failed" }],
  });
});

test("another front end can ask too, but no server can explore the disk", async () => {
  const { db } = shared.team;
  const ada = await personOn(shared.team);
  const laptop = new Laptop(shared.team, ada);
  const { project, root, home } = laptop.world;
  const other = join(root, "other");
  mkdirSync(other);
  for (const folder of [project, other]) laptop.sh(FIRST_COMMIT, folder);
  symlinkSync(other, join(project, "link"));
  await laptop.start();
  const laptop_id = readFileSync(join(home, "laptop-v1"), "utf8").trim();
  const key = await db
    .selectFrom("laptops")
    .selectAll()
    .where("laptop_id", "=", laptop_id)
    .executeTakeFirst();
  const ask = (question) => new Questions(db).ask(key, question, 10_000);
  const paths = ["src/none.py", "../other/none.py", "link/none.py", `${other}/none.py`];
  const [own, found, ...refused] = await Promise.all([
    ask({ kind: "observe", folder: project }),
    ask({ kind: "lookUp", worktree: project, folders: [other], names: { commits: [], branches: [], paths } }),
    ...[other, root, `${project}/../other`, `${project}/link`].map((folder) =>
      ask({ kind: "observe", folder }),
    ),
  ]);
  expect(own).toMatchObject({ worktree: project, branch: "main" });
  expect(found.paths).toEqual(paths.slice(1));
  for (const answer of refused) expect(answer).toEqual({ unknown: expect.stringContaining("neither") });
  expect(await db.selectFrom("laptop_questions").selectAll().execute()).toEqual([]);
});
