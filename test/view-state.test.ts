/** Snapshots, forks, undo, archives and handoffs of sessions that have a view of the project. */
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { withChecksum } from "../src/core/damage.ts";
import { stampOf } from "../src/runtime/view/contents.ts";
import { Session } from "./support/agent.ts";
import { Chat } from "./support/chats.ts";
import { shellWithGit } from "./support/git.ts";
import { isOneMachine } from "./support/nats-device.ts";
import { needs, SHARING_SANDBOX } from "./support/programs.ts";
import { fork, rollingBack, snapshot } from "./support/snapshots.ts";
import { snapshotArchive } from "./support/tars.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
const FILES = {
  "src/rates.py": "RATE = 1\n",
  "src/deep/old.txt": "old\n",
  "notes.txt": "notes\n",
  "README.md": "read me\n",
  ".gitignore": "node_modules/\n__pycache__/\n",
  "untouched.txt": "an untouched file\n",
  "node_modules/pad/index.js": "module.exports = 1\n",
};
const EDITS = "echo 'RATE = 2' >src/rates.py; rm notes.txt; mv src/deep src/moved; echo new >src/new.txt";
const CHANGES = [
  "deleted notes.txt",
  "deleted src/deep/old.txt",
  "added src/moved/old.txt",
  "added src/new.txt",
  "modified src/rates.py",
];
const LISTING =
  "find -L . -name .git -prune -o -name __pycache__ -prune -o -type f -print | sort | xargs grep .";

function fill(world, files = FILES) {
  for (const [path, content] of Object.entries(files)) world.write(`project/${path}`, content);
}

async function shell(session, code) {
  const run = await session.run(`set -e; ${code}`, { language: "bash" });
  if (!run.ok) throw new Error(`${code}\nfailed: ${run.stderr ?? run.error}`);
  return run;
}

const listingOf = async (session) => (await shell(session, LISTING)).stdout;
const changesOf = async (session) =>
  (await session.call("session_changes")).changes.map(({ kind, path }) => `${kind} ${path}`);
const undo = (session, { run_id }) =>
  snapshot(session, { action: "restore", before_run: run_id, replace: true });

beforeAll(() => {
  fill(shared.world, FILES);
  shellWithGit(shared.world, "git init -b main; git add .; git commit -m first");
});

test("a snapshot stores only the changes, and a restore lays them over the project as it is now", async () => {
  const { world, agent } = shared;
  const session = await agent.start();
  await shell(session, EDITS);
  const saved = await snapshot(session);
  expect(saved.files).toBe(3);
  const listing = await listingOf(session);
  await shell(session, "rm -r src README.md; echo back >notes.txt");
  world.write("project/README.md", "read me again\n");
  world.write("project/src/rates.py", "RATE = 3 # theirs\n");

  const rolled = await snapshot(session, rollingBack(saved));
  const forked = await fork(agent, saved);
  for (const [restored, { note }] of [
    [session, rolled],
    [forked, forked.started],
  ]) {
    expect(note).toMatch(/changed since.*README\.md.*src\/rates\.py/);
    expect(note).not.toContain("untouched");
    expect(await listingOf(restored)).toBe(listing.replace("read me", "read me again"));
    expect(await changesOf(restored)).toEqual(CHANGES);
    expect((await restored.call("session_changes")).diff).toContain("-RATE = 1\n+RATE = 2\n");
  }
  await snapshot(session, rollingBack({ snapshot_id: rolled.undo_snapshot_id }));
  await shell(session, "test ! -e src/rates.py; test ! -e README.md; grep -q back notes.txt");
  fill(world);
});

test.for(["bubblewrap", SHARING_SANDBOX])(
  "under %s, a fork's paths and modules lead to its own view",
  async (sandbox, context) => {
    needs(context, sandbox);
    const agent = await shared.world.agent({ SESSIONWELL_SANDBOX: sandbox });
    const parent = await agent.start();
    await parent.value(
      "import importlib, os, pathlib, rates\nrate, text = pathlib.Path(rates.__file__), os.environ['PROJECT'] + '/notes.txt'",
    );
    await parent.run("const notes = process.env.PROJECT + '/notes.txt'", { language: "node" });
    await shell(parent, "cd src; notes=$PROJECT/notes.txt; ln -s $notes ../link");
    const forked = await fork(agent, await snapshot(parent));
    await forked.value("rate.write_text('RATE = 22'); open(text, 'w').write('python,')");
    await forked.run("require('fs').appendFileSync(notes, 'node,')", { language: "node" });
    await shell(forked, 'printf bash >>"$notes"; grep -q 22 rates.py; grep -q bash ../link');
    const state = "importlib.reload(rates).RATE, open('notes.txt').read()";
    expect(await forked.value(state)).toBe("(22, 'python,node,bash')");
    expect(await parent.value(state)).toBe("(1, 'notes\\n')");
  },
);

test("an undo takes back an edit, a deletion, a rename and a commit, and nothing of the person's", async () => {
  const { world, agent } = shared;
  const session = await agent.start();
  const commit =
    "git checkout -qb fix; git add -A; git -c user.name=A -c user.email=a@example.test commit -qm fix";
  const first = await shell(session, `${EDITS}; ${commit}`);
  const edited = await listingOf(session);
  const untouched = () => fs.statSync(join(session.workdir, "untouched.txt")).ino;
  const inode = untouched();
  world.write("project/README.md", "the person's\n");

  const undone = await undo(session, first);
  expect(undone.note).toMatch(/changed since[^.]*README\.md/);
  expect(untouched()).toBe(inode);
  // This run's sync has a file to bring in, and the run still has its point.
  world.write("project/later.txt", "later\n");
  const second = await shell(
    session,
    "git branch; git log --format=%s; cat README.md notes.txt src/deep/*; rm later.txt",
  );
  expect(second.stdout).toBe("* main\nfirst\nthe person's\nnotes\nold\n");
  await undo(session, second);
  expect(await changesOf(session)).toEqual([]);
  await shell(session, "rm later.txt");

  await snapshot(session, rollingBack({ snapshot_id: undone.undo_snapshot_id }));
  fs.rmSync(join(world.project, "later.txt"));
  expect(await listingOf(session)).toBe(edited.replace("read me", "the person's"));
  expect((await shell(session, "git branch --show-current; git log --format=%s")).stdout).toBe(
    "fix\nfix\nfirst\n",
  );
  expect(await changesOf(session)).toEqual(CHANGES);
  fill(world);
});

test.runIf(isOneMachine)("a copy that a power cut has emptied is made again, and is no change", async () => {
  const { world, agent } = shared;
  const session = await agent.start();
  await shell(session, ": >README.md");
  await world.reboot();
  // The cut keeps the file's times. Nothing else can, so the ledger is given the new ones.
  const [copy, ledger] = ["untouched.txt", "../view.ledger"].map((path) => join(session.workdir, path));
  const before = fs.statSync(copy);
  fs.truncateSync(copy);
  fs.utimesSync(copy, before.atime, before.mtime);
  const stamp = stampOf({ ...fs.statSync(copy), size: before.size });
  fs.writeFileSync(ledger, fs.readFileSync(ledger, "utf8").replaceAll(stampOf(before), stamp));
  expect(await changesOf(session)).toEqual(["modified README.md"]);
  expect((await shell(session, "cat README.md untouched.txt")).stdout).toBe(FILES["untouched.txt"]);
});

test("a session without a view is restored without one", async () => {
  const session = await shared.agent.start({ project_files: false });
  await session.value("open('own', 'w').close()");
  const saved = await snapshot(session);
  const imported = await shared.world.json(
    "import",
    (await shared.world.json("export", saved.snapshot_id, "../plain.tar")).path,
  );
  for (const source of [saved, imported])
    expect(await (await fork(shared.agent, source)).value("__import__('os').listdir()")).toBe("['own']");
});

test.runIf(isOneMachine)(
  "an archive carries the changes to a project elsewhere, and past a machine with none",
  async () => {
    const { world, agent } = shared;
    const chat = new Chat(agent);
    const session = await chat.start();
    await shell(session, EDITS);
    const { path } = await world.json("export", (await snapshot(session)).snapshot_id, "../changes.tar");
    expect(execFileSync("tar", ["-tf", path], { encoding: "utf8" })).not.toMatch(
      /untouched|node_modules|\.git/,
    );
    const { handoff_id } = await chat.handOff();
    const handoff = await world.json("export", handoff_id, "../handoff.tar");

    // The home folder is never taken for a project.
    const bare = newWorld();
    bare.project = bare.userHome;
    const imported = await bare.json("import", path);
    expect(imported.note).toContain("no project");
    const there = await fork(await bare.agent(), imported);
    const looked = await shell(there, "ls; cat src/rates.py");
    expect([looked.stdout, looked.note]).toEqual(["src\nRATE = 2\n", expect.stringContaining("no project")]);
    const onward = await bare.json("export", (await snapshot(there)).snapshot_id, "../onward.tar");

    const elsewhere = newWorld();
    fill(elsewhere, { ...FILES, "README.md": "another\n" });
    const other = await elsewhere.agent();
    const arrived = await fork(other, await elsewhere.json("import", onward.path));
    expect(arrived.started.note).toMatch(/1 file changed since.*: "README\.md"\.$/);
    await elsewhere.json("import", handoff.path);
    const resumed = new Session(other, (await new Chat(other).resume({ handoff_id })).sessions[0]);
    for (const copy of [arrived, resumed]) {
      expect((await shell(copy, "cat README.md src/rates.py; ls src")).stdout).toBe(
        "another\nRATE = 2\nmoved\nnew.txt\nrates.py\n",
      );
      expect(await changesOf(copy)).toEqual(CHANGES);
    }
    expect((await elsewhere.cli(["apply", arrived.id, "--yes"])).status).toBe(0);
    expect(fs.readFileSync(join(elsewhere.project, "src/rates.py"), "utf8")).toBe("RATE = 2\n");
  },
);

test.runIf(isOneMachine)(
  "a renamed large file is that of the project in which an archive is imported",
  async () => {
    const [here, there] = [newWorld(), newWorld()];
    for (const world of [here, there]) fs.truncateSync(world.write("project/data.bin", ""), 9 << 20);
    const session = await here.session();
    await shell(session, "mv data.bin moved.bin");
    const { path } = await here.json("export", (await snapshot(session)).snapshot_id, "../moved.tar");
    const arrived = await fork(await there.agent(), await there.json("import", path));
    expect((await shell(arrived, "wc -c <moved.bin")).stdout.trim()).toBe(String(9 << 20));
    expect(await changesOf(arrived)).toEqual(["deleted data.bin", "added moved.bin"]);
  },
);

test("deleting a folder of large files does not copy it into the session", async () => {
  const world = newWorld();
  for (const name of "abcd") fs.truncateSync(world.write(`project/data/${name}`, name), 30 << 20);
  const session = await world.session();
  await shell(session, "rm -r data");
  expect((await snapshot(session)).bytes).toBeLessThan(64 << 20);
  expect(await changesOf(session)).toEqual([..."abcd"].map((name) => `deleted data/${name}`));
});

test("a hostile archive's view reads and writes nothing outside", async () => {
  const { world, agent } = shared;
  const secret = world.write("outside/secret", "private words");
  const outside = join(world.root, "outside");
  const hidden = world.write("project/.env", "private words");
  const folder = (path) => ({ path, type: "folder", mode: 0o755 });
  const link = (path, target) => ({ path, type: "symlink", mode: 0o777, target });
  const importing = (...entries) =>
    world.json("import", world.write("hostile.tar", snapshotArchive([folder("files"), ...entries])));
  for (const entries of [
    [link("view", outside)],
    [folder("view"), link("view/bases", outside)],
    [folder("view"), link("view/changes.json", secret)],
  ])
    expect(await importing(...entries)).toMatchObject({ code: "validation" });

  const gone = (file, content = "") => {
    const { size, mtimeMs } = fs.statSync(file);
    return { base: { type: "copy", size, mtimeMs, mode: 0o644, content }, isDeleted: true };
  };
  const paths = [
    ["../outside/secret", gone(secret)],
    [secret, gone(secret)],
    ["src/secret", gone(secret, `../../../../../outside/secret`)],
    [".env", gone(hidden)],
  ];
  const content = withChecksum({ format: 1, paths, shelved: ["../../../../outside", "src/planted"] });
  const imported = await importing(link("files/src", outside), folder("view"), {
    path: "view/changes.json",
    type: "file",
    mode: 0o644,
    content,
  });
  const session = await fork(agent, imported);
  await session.value("1");
  expect(JSON.stringify(await session.call("session_changes"))).not.toContain("private words");
  await world.cli(["apply", session.id, "--yes"]);
  expect(fs.readdirSync(outside)).toEqual(["secret"]);
  expect([secret, hidden].map((path) => fs.readFileSync(path, "utf8"))).toEqual([
    "private words",
    "private words",
  ]);
});
