import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { filesHolding, filesUnder } from "./support/folders.ts";
import { shellWithGit } from "./support/git.ts";
import { needs } from "./support/programs.ts";
import { Transcript } from "./support/transcripts.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
const FIRST_COMMIT =
  "git init -qb main; mkdir src; echo 1 >src/a.py; echo 1 >b.py; git add .; git commit -qm one";
const CONFLICT =
  "git checkout -qb topic; echo 2 >b.py; git commit -qam two; git checkout -q main; echo 3 >b.py; git commit -qam three; git checkout -q topic";

beforeEach((context) => needs(context, "git"));

/** A new folder, and the Claude Code chats that work in it. */
function place(setUp = FIRST_COMMIT) {
  const { world, agent } = shared;
  const folder = join(world.root, `repo-${randomUUID().slice(0, 8)}`);
  mkdirSync(folder);
  const sh = (script) => shellWithGit(world, script, folder);
  const chatIn = (cwd = folder) => new Transcript(world, { cwd }).user("Hello").live("busy");
  async function handOff(handoff_prompt = "Next: go on.") {
    const { ai_session_id, action_id, task_count } = await agent.call("get_ai_session_status");
    return agent.call("session_handoff", { ai_session_id, action_id, task_count, handoff_prompt });
  }
  function resume({ handoff_id }, cwd = folder) {
    chatIn(cwd);
    return agent.call("session_resume", { handoff_id });
  }
  sh(setUp);
  return { folder, sh, chat: chatIn(), chatIn, handOff, resume };
}

const bytesOf = (folder) => filesUnder(folder).map((path) => [path, readFileSync(path, "base64")]);
const checksOf = ({ observed }) =>
  observed.checks.map(({ command, outcome, stale, source }) => [command, outcome, stale, source]);

test("without a repository, git is not checked, which is not the same as no drift (scenario 12)", async () => {
  const { folder, handOff, resume } = place("true");
  const handoff = await handOff("On branch main at commit abc1234. Next: go on.");
  expect(handoff).toMatchObject({
    observed: { worktree: folder, branch: null, commit: null, dirty_file_count: null },
    not_checked: ["Git: not a git repository."],
    warnings: [],
  });
  expect(await resume(handoff)).toMatchObject({
    drift: [],
    not_checked: [
      "Git: it could not be read at the handoff, so changes to the files are unknown.",
      "At the handoff: Git: not a git repository.",
    ],
  });
});

test("a repository that has since gone is not checked (scenario 12)", async () => {
  const { sh, handOff, resume } = place();
  const handoff = await handOff();
  sh("rm -rf .git");
  expect(await resume(handoff)).toMatchObject({
    drift: [],
    not_checked: ["Git: not a git repository, so changes to the files are unknown."],
  });
});

test("an empty repository", async () => {
  const { handOff } = place("git init -qb fix/first; echo 1 >'a b.py'");
  expect(await handOff("On branch `fix/first`. Next: commit.")).toMatchObject({
    observed: { branch: "fix/first", commit: null, dirty_files: ["a b.py"], unpushed_commits: null },
    not_checked: [],
    warnings: [],
  });
});

test("a detached HEAD", async () => {
  const { sh, handOff } = place(`${FIRST_COMMIT}; git checkout -q --detach`);
  expect(await handOff("On branch main, see src/a.py and src/z.py. Next: go on.")).toMatchObject({
    observed: { branch: null, commit: sh("git rev-parse HEAD") },
    warnings: [
      "The prompt says the branch is main, but HEAD is detached.",
      "The prompt names the path src/z.py, which does not exist.",
    ],
  });
});

test("a rebase in progress", async () => {
  const { handOff } = place(`${FIRST_COMMIT}; ${CONFLICT}; git rebase main || true`);
  expect((await handOff()).observed).toMatchObject({
    branch: "topic",
    operation: "rebase",
    dirty_files: ["b.py"],
  });
});

test("the chat's present folder decides, here deep in a linked worktree", async () => {
  const { folder, sh, chat, handOff, resume } = place(
    `${FIRST_COMMIT}; git worktree add -qb side "$PWD-side"`,
  );
  sh('cd "$PWD-side"; echo 2 >b.py; echo 2 >src/new.py');
  chat.cwd = `${folder}-side/src`;
  chat.user("Go on there");
  const handoff = await handOff();
  expect(handoff.observed).toMatchObject({
    worktree: `${folder}-side`,
    branch: "side",
    dirty_files: ["b.py", "src/new.py"],
  });
  expect((await resume(handoff, folder)).drift.map(({ kind }) => kind)).toEqual(["worktree_changed"]);
});

test("unpushed work is counted, and no byte of either repository changes (scenario 13)", async () => {
  const { folder, sh, handOff, resume } = place();
  sh('git init -q --bare "$PWD.git"; git remote add origin "$PWD.git"; git push -qu origin main');
  sh(
    "git commit -qm two --allow-empty; git commit -qm three --allow-empty; echo 2 >b.py; touch -t 202001010000 src/a.py",
  );
  const before = [folder, `${folder}.git`].map(bytesOf);
  const handoff = await handOff();
  expect(handoff.observed).toMatchObject({
    unpushed_commits: 2,
    remote: `${folder}.git`,
    dirty_files: ["b.py"],
  });
  expect(await resume(handoff)).toMatchObject({ drift: [], not_checked: [] });
  expect([folder, `${folder}.git`].map(bytesOf)).toEqual(before);
  sh("git status");
  expect(bytesOf(folder)).not.toEqual(before[0]);
});

test.each([
  ["https://§@git.test/a.git", "https://git.test/a.git"],
  ["https://ada:x/§@git.test/a.git", "https://git.test/a.git"],
  ["ssh://ada:§@git.test/a.git", "ssh://ada@git.test/a.git"],
])("the remote %s loses its credential", async (url, shown) => {
  const secret = randomUUID().slice(0, 13);
  const { handOff } = place(`${FIRST_COMMIT}; git remote add origin ${url.replace("§", secret)}`);
  expect((await handOff()).observed.remote).toBe(shown);
  expect(filesHolding(shared.world.home, secret)).toEqual([]);
});

const filter = (kind) =>
  `echo '* filter=a=b' >.gitattributes; git config filter.a=b.${kind} "$SPY"; touch -t 202001010000 b.py`;
test.each([
  ["a clean filter", filter("clean")],
  ["a process filter", filter("process")],
  [
    "a submodule's filter",
    `mkdir sub; (cd sub; ${FIRST_COMMIT}); git submodule -q add ./sub; git commit -qm sub; cd sub; ${filter("clean")}`,
  ],
  ["fsmonitor", 'git config core.fsmonitor "$SPY"'],
  ["a hook", 'mkdir -p .git/hooks; cp "$SPY" .git/hooks/post-index-change; touch -t 202001010000 b.py'],
])("reading does not run %s, though plain git does", async (name, configure) => {
  const { folder, sh, handOff, resume } = place();
  const marker = `${folder}.ran`;
  sh(`SPY="$PWD.spy"; printf '#!/bin/sh\\ntouch ${marker}\\n' >"$SPY"; chmod +x "$SPY"; ${configure}`);
  rmSync(marker, { force: true });
  const handoff = await handOff("See lib/none.py from commit abc1234. Next: go on.");
  expect(handoff.observed.branch).toBe("main");
  expect(handoff.not_checked).toEqual(
    name.includes("submodule") ? ["Uncommitted edits inside submodules."] : [],
  );
  expect((await resume(handoff)).drift).toEqual([]);
  expect(existsSync(marker)).toBe(false);
  sh("git status || true");
  expect(existsSync(marker)).toBe(true);
});

test.each([
  ["true", []],
  ["echo dirty >b.py; touch src/a.py; git status; git gc -q", []],
  ["git commit -qm next --allow-empty", ["new_commits"]],
  ["git commit -q --amend -m other --allow-empty", ["history_rewritten"]],
  ["git reset -q --soft HEAD~", ["reset"]],
  ["git checkout -qb other", ["branch_changed"]],
  ["git bisect start", ["operation_changed"]],
  ["echo dirtz >b.py", ["files_edited_again"]],
  ["git mv src/a.py src/c.py", ["files_changed"]],
  ["git add b.py", ["files_staged"]],
  ["git stash -q", ["files_no_longer_dirty"]],
])("after `%s` the drift is %j", async (change, kinds) => {
  const { sh, handOff, resume } = place(
    `${FIRST_COMMIT}; git commit -qm two --allow-empty; echo dirty >b.py`,
  );
  const handoff = await handOff();
  sh(change);
  const { drift, not_checked } = await resume(handoff);
  expect([drift.map(({ kind }) => kind), not_checked]).toEqual([kinds, []]);
});

test("checks in the transcript have outcomes, and are stale if HEAD moved after them", async () => {
  const { chat, handOff } = place();
  chat.tool("Bash", { command: "npm run build" }, { content: "built" });
  chat.at = Date.now() + 1000;
  chat.tool("Bash", { command: "pytest" }, { content: "Exit code 1\n1 failed", is_error: true });
  chat.tool("Bash", { command: "npm test | tail" }, { content: "1 failed" });
  chat.tool("Bash", { command: "ls" }, { content: "b.py" });
  expect(checksOf(await handOff())).toEqual([
    ["npm test | tail", "unknown", false, "transcript"],
    ["pytest", "failed", false, "transcript"],
    ["npm run build", "passed", true, "transcript"],
  ]);
});

test("checks in runs go stale with an edit, and after a stash or without a reflog that is unknown", async () => {
  const { sh, handOff } = place();
  const session = await shared.agent.start();
  const passing = `!${shared.world.env.SESSIONWELL_PYTHON} -m unittest -h`;
  const failing = `!${shared.world.env.SESSIONWELL_PYTHON} -m unittest absent`;
  for (const code of [passing, failing]) await session.run(code);
  const expected = (stale) => [
    [failing, "failed", stale, "run"],
    [passing, "passed", stale, "run"],
  ];
  expect(checksOf(await handOff())).toEqual(expected(false));
  sh("echo 2 >b.py; git stash -q");
  expect(checksOf(await handOff())).toEqual(expected(null));
  sh("rm -r .git/logs");
  expect(checksOf(await handOff())).toEqual(expected(null));
  sh("echo 2 >b.py");
  expect(checksOf(await handOff())).toEqual(expected(true));
});
