import assert from "node:assert/strict";
import { execFileSync, execSync } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { countRow, median, plainRow, printTable, ratioRow, repeat, timed, withServer } from "./support.mjs";

const FILES = 50_000;
const ROUNDS = 11;
const PROMPT = "Goal: a faster cart. Next: profile it.";
const RULES = ["Never push without asking.", "  Keep `Cart.total()`  as it is —\nthe app calls it. "];
const IDENTITY = Object.fromEntries(
  ["AUTHOR", "COMMITTER"].flatMap((who) => [
    [`GIT_${who}_NAME`, "Test"],
    [`GIT_${who}_EMAIL`, "test@example.test"],
  ]),
);
const SMALL_REPOSITORY = `rm -rf .git ./*; git init -qb main; mkdir src; echo 1 >src/cart.py; echo 1 >src/tax.py
  git add .; git commit -qm one; git checkout -qb feat/add-cart; git commit -qm two --allow-empty
  echo 2 >src/cart.py; echo 1 >notes.txt`;
const CHANGES = [
  ["git commit -qam three", "new_commits"],
  ["git commit -q --amend --allow-empty -m other", "history_rewritten"],
  ["git reset -q --soft HEAD~", "reset"],
  ["git checkout -qb other", "branch_changed"],
  ["echo 3 >src/cart.py", "files_edited_again"],
  ["echo 2 >notes.txt", "files_edited_again"],
  ["echo 2 >src/tax.py", "files_changed"],
  ["git mv src/tax.py src/vat.py", "files_changed"],
  ["rm src/tax.py", "files_changed"],
  ["git stash -q", "files_no_longer_dirty"],
];
const NO_CHANGES = [
  "true",
  "touch src/tax.py",
  "echo 2 >src/cart.py",
  "git status",
  "git gc -q",
  "git tag v1",
];
const CLAIMS = {
  commits: ["HEAD is §.", "**Commit:** `§`", "We are at commit §, with new tests.", "Latest commit: §"],
  branches: ["We are on branch §.", "- Branch: `§`", "The current branch is §.", "Working on the § branch."],
  paths: ["The bug is in §.", "I edited `§`.", "- §: the totals", "See §:12."],
};
const TRUE_ASIDES = [
  "The branch is ready.",
  "Never commit on branch main.",
  "Create src/vat.py.",
  "GET /api/cart.json works.",
];
const hex = (length) => randomBytes(length / 2).toString("hex");
const howMany = (results) => [results.filter(Boolean).length, results.length];
const each = (items, work) => repeat(items.length, (index) => work(items[index]));

function toolsOf({ call, root, env }) {
  const options = {
    cwd: join(root, "project"),
    env: { ...env, ...IDENTITY, GIT_CONFIG_NOSYSTEM: "1" },
    encoding: "utf8",
  };
  function newChat() {
    const meta = { threadId: randomUUID() };
    const ask = (name, input) => call(name, input, meta);
    async function prepare(fields) {
      const { ai_session_id, action_id, task_count } = await ask("get_ai_session_status");
      return { ai_session_id, action_id, task_count, handoff_prompt: PROMPT, ...fields };
    }
    return {
      ask,
      prepare,
      handOff: async (fields) => ask("session_handoff", await prepare(fields)),
      resume: ({ handoff_id }) => ask("session_resume", { handoff_id }),
    };
  }
  return { options, newChat, sh: (script) => execSync(`set -e; ${script}`, options).trim() };
}

async function stateRows({ sh, newChat, options }) {
  sh(SMALL_REPOSITORY);
  const chat = newChat();
  const { session_id } = await chat.ask("session_start");
  await chat.ask("execute_code", { session_id, code: "total = 42" });
  const { run_id } = await chat.ask("execute_code", {
    session_id,
    code: "__import__('time').sleep(60)",
    background: true,
  });
  const resumed = await newChat().resume(await chat.handOff({ rules: RULES }));
  await chat.ask("session_stop", { session_id });
  const { observed } = resumed;
  const facts = [
    [observed.worktree, options.cwd],
    [observed.branch, sh("git branch --show-current")],
    [observed.commit, sh("git rev-parse HEAD")],
    [observed.dirty_files, sh("git diff --name-only; git ls-files --others").split("\n")],
    [observed.sessions.map((session) => session.session_id), [session_id]],
    [observed.running_runs.map((run) => run.run_id), [run_id]],
  ];
  return [
    countRow(
      "facts of the state recalled",
      ...howMany(facts.map(([ours, truth]) => isDeepStrictEqual(ours, truth))),
      facts.length,
    ),
    plainRow(
      `a resume with one session and a prompt of ${PROMPT.length} characters`,
      JSON.stringify(resumed).length,
      "characters",
    ),
  ];
}

async function driftRows({ sh, newChat }) {
  async function driftAfter(change) {
    sh(SMALL_REPOSITORY);
    const handoff = await newChat().handOff();
    sh(change);
    return (await newChat().resume(handoff)).drift.map(({ kind }) => kind);
  }
  const caught = await each(CHANGES, async ([change, kind]) => (await driftAfter(change)).includes(kind));
  const alarms = await each(NO_CHANGES, async (change) => (await driftAfter(change)).length > 0);
  return [
    countRow("planted changes caught", ...howMany(caught), caught.length),
    countRow("false alarms on unchanged trees", ...howMany(alarms), 0),
  ];
}

async function claimRows({ sh, newChat }) {
  sh(SMALL_REPOSITORY);
  const truths = {
    commits: sh("git rev-parse --short HEAD"),
    branches: "feat/add-cart",
    paths: "src/cart.py",
  };
  const lies = {
    commits: [sh("git rev-parse --short HEAD~"), hex(40)],
    branches: ["main", "feat/add-login"],
    paths: ["src/writer.py", "lib/cart.py"],
  };
  const warningsFor = async (claim) =>
    (await newChat().handOff({ handoff_prompt: `${claim}\n${PROMPT}` })).warnings;
  const rows = await each(Object.keys(CLAIMS), async (kind) => {
    const pairs = CLAIMS[kind].flatMap((claim) => lies[kind].map((lie) => [claim.replace("§", lie), lie]));
    const flagged = await each(pairs, async ([claim, lie]) =>
      (await warningsFor(claim)).some((text) => text.includes(lie)),
    );
    return countRow(`wrong ${kind} flagged`, ...howMany(flagged), flagged.length);
  });
  const truthful = Object.entries(CLAIMS).flatMap(([kind, claims]) =>
    claims.map((claim) => claim.replace("§", truths[kind])),
  );
  const warned = await each(
    [...truthful, ...TRUE_ASIDES],
    async (claim) => (await warningsFor(claim)).length > 0,
  );
  return [...rows, countRow("false warnings on truthful prompts", ...howMany(warned), 0)];
}

async function ruleRows({ newChat }) {
  let handoff = await newChat().handOff({ rules: RULES });
  const inherited = await repeat(21, async () => {
    const chat = newChat();
    const { rules } = await chat.resume(handoff);
    handoff = await chat.handOff();
    return RULES.map((rule) => rules.includes(rule));
  });
  return [1, 5, 20].map((count) =>
    countRow(`rules intact after being omitted ${count}×`, ...howMany(inherited[count]), RULES.length),
  );
}

async function secretRows({ sh, newChat }, home) {
  const secrets = [];
  const plant = (text) => {
    secrets.push(hex(36));
    return text.replace("§", secrets.at(-1));
  };
  const refusal = (error) =>
    error.message.includes("secret_detected") ? error.message : Promise.reject(error);
  const texts = [
    "Use ghp_§ to push.",
    "The database password is §.",
    "postgres://app:§@db/shop",
    "Authorization: Bearer §",
  ];
  const inputs = texts.flatMap((text) => [
    { handoff_prompt: plant(text) },
    { summary_title: plant(text) },
    { rules: [plant(text)] },
    { awaiting_user: [plant(text)] },
  ]);
  const replies = await each(inputs, (fields) => newChat().handOff(fields).catch(refusal));
  sh(plant("git remote add origin https://§@git.test/shop.git"));
  replies.push(await newChat().handOff());
  const files = readdirSync(home, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => readFileSync(join(parentPath, name)));
  const foundIn = (contents) =>
    howMany(secrets.map((secret) => contents.some((content) => content.includes(secret))));
  return [
    countRow("planted secrets on disk", ...foundIn(files), 0),
    countRow("planted secrets in replies", ...foundIn([JSON.stringify(replies)]), 0),
  ];
}

async function speedRows({ sh, newChat, options }) {
  for (let index = 0; index < FILES; index++) {
    const folder = join(options.cwd, `src/d${Math.floor(index / 100)}`);
    if (index % 100 === 0) mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `f${index}.py`), `${index % 100}\n`);
  }
  // Git rereads every file that is as new as its index, which would flatter the ratio.
  sh(
    "git init -qb main; sleep 1; git add .; git -c gc.auto=0 commit -qm one; echo 2 >src/d0/f0.py; git status",
  );
  const handoff_prompt = `On branch main at commit ${sh("git rev-parse HEAD")}. I edited src/d0/f0.py. ${PROMPT}`;
  const rounds = await repeat(ROUNDS, async () => {
    const chat = newChat();
    const input = await chat.prepare({ handoff_prompt });
    let result;
    const status = await timed(() => execFileSync("git", ["status"], options));
    const handoff = await timed(async () => {
      result = await chat.ask("session_handoff", input);
    });
    assert.deepEqual([result.observed.dirty_files, result.warnings], [["src/d0/f0.py"], []]);
    const resume = await timed(async () => assert.deepEqual((await newChat().resume(result)).drift, []));
    return { status, handoff, resume };
  });
  const of = (name) => median(rounds.map((round) => round[name]));
  return ["handoff", "resume"].map((name) =>
    ratioRow(`a ${name} among 50,000 files`, of(name), "`git status`", of("status"), 3),
  );
}

const evaluation = await withServer(async (server) => {
  const parts = [stateRows, driftRows, claimRows, ruleRows, secretRows];
  return (await each(parts, (part) => part(toolsOf(server), server.env.SESSIONWELL_HOME))).flat();
});
const speed = await withServer((server) => speedRows(toolsOf(server)));
console.log("Handoffs\n");
printTable([...evaluation, ...speed]);
