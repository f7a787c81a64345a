import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Session } from "./support/agent.ts";
import { Chat } from "./support/chats.ts";
import { shellWithGit } from "./support/git.ts";
import { needs, python } from "./support/programs.ts";
import { newWorld } from "./support/world.ts";

const LINES = "seq 1 20 > a.txt; seq 1 20 > b.txt";
/** Every entry with its type, permissions and content. */
const TREE = `
import hashlib, os, stat
for top, folders, files in os.walk(b"."):
    folders[:] = sorted(set(folders) - {b".git"})
    for path in (os.path.join(top, name) for name in folders + sorted(files)):
        mode = os.lstat(path).st_mode
        what = os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and hashlib.sha1(open(path, "rb").read()).hexdigest()
        print(path, stat.S_IFMT(mode), mode & 0o100, what)`;

async function scene(context, setUp, env = {}) {
  needs(context, "git");
  const world = newWorld(env);
  const sh = (script, cwd?) => shellWithGit(world, script, cwd);
  sh(setUp);
  const agent = await world.agent();
  const bash = async (session, code) => {
    const result = await session.call("execute_code", { language: "bash", code });
    expect(result, result.stderr).toMatchObject({ verdict: "OK" });
    return result;
  };
  const treeScript = world.write("tree.py", TREE);
  const tree = (folder = world.project) => sh(`${python} ${treeScript}`, folder);
  const read = (path) => readFileSync(join(world.project, path), "utf8");
  return { world, sh, agent, session: await agent.start(), bash, tree, read };
}

const idIn = ({ stdout }) => /--undo (apply_\w+)/.exec(stdout)[1];

test("an apply shows a notebook by its cells, and hides none of the agent's code", async (context) => {
  const { world, session, bash, read } = await scene(context, LINES);
  await session.call("execute_code", { code: "print('w' * 50_000)  # my cell" });
  await session.call("session_export", { path: "a.ipynb" });
  const shown = async () => (await world.cli(["apply", session.id, "--yes"])).stdout;
  const first = await shown();
  expect(first).toMatch(
    /\+\[code cell\]\n(\+\["metadata.*\n)?\+ {2}print.*# my cell\n\+\[1 output, \d+.* KB, \w+\]\n/,
  );
  expect(first.length).toBeLessThan(5000);
  expect(read("a.ipynb")).toContain("w".repeat(50_000));

  await bash(
    session,
    String.raw`sed 's/def write_guard(/planted = 1\\u0000; &/' a.ipynb > b.ipynb; echo '{"cells": 7}' > c.ipynb
    sed 's/"Python 3"/"Other"/' a.ipynb > d; mv d a.ipynb`,
  );
  const second = await shown();
  for (const part of ["+  planted = 1^@; ", '+{"cells": 7}', '"Other"']) expect(second).toContain(part);
});

test("every kind of change is shown, applied, taken back, and kept as a patch that git takes", async (context) => {
  const { world, sh, session, bash, tree } = await scene(
    context,
    String.raw`${LINES}; printf 'a\r\nb\r\n' > crlf; printf 'end' > bare; printf '\357\273\277x\n' > bom; printf 'caf\351\n' > latin
    printf '\0\1\2' > binary; : > empty; echo x > run.sh; chmod 640 a.txt; echo f > file; mkdir folder; echo f > folder/in; echo o > old; ln -s a.txt link
    head -c 9000000 /dev/zero > large; seq 1 4000 > long; git init -q; git add -A; git commit -qm first`,
  );
  const before = tree();
  const edits = String.raw`seq 1 21 > a.txt; printf 'a\r\nc\r\n' > crlf; printf 'end!' > bare; printf '\357\273\277y\n' > bom; printf 'th\351\n' > latin
    seq 1 90 | tr '\n' '\0' > binary; rm empty; : > void; chmod +x run.sh; rm file; mkdir file; echo g > file/in; rm -r folder; echo g > folder
    mkdir -p deep/er; mv old 'deep/er/new näme'; rm link; echo plain > link; ln -s ../b.txt deep/up; seq 5001 9000 > long
    rm large; head -c 9000001 /dev/zero > large
    printf 'ok\033[2K\342\200\256evil\n' > "$(printf 'odd\033"name')"`;
  sh(`cp -Rp project wanted; cp -Rp project patched; cd wanted; ${edits}`, world.root);
  const wanted = tree(join(world.root, "wanted"));
  expect((await bash(session, edits)).note).toContain(`sessionwell apply ${session.id}`);

  const pages = [await session.call("session_changes")];
  while (pages.at(-1).next_cursor)
    pages.push(await session.call("session_changes", { cursor: pages.at(-1).next_cursor }));
  const diff = pages.map((page) => page.diff).join("");
  expect(pages.length).toBeGreaterThan(3);
  expect(diff).toBe((await world.json("diff", session.id)).diff);
  for (const part of ["-b\r\n+c\r\n", "+th<E9>\n", "+ok^[[2K<U+202E>evil\n", "new mode 100755", "+9000\n"])
    expect(diff).toContain(part);
  expect(pages[0].changes).toEqual(
    expect.arrayContaining([
      { path: "a.txt", kind: "modified" },
      { path: "old", kind: "deleted" },
      { path: "deep/er/new näme", kind: "added" },
      { path: String.raw`"odd\033\"name"`, kind: "added" },
    ]),
  );
  expect((await session.call("session_changes", { path: "deep/er/" })).changes).toHaveLength(1);
  expect((await session.call("session_changes", { path: "../x" })).code).toBe("validation");
  expect((await session.call("session_changes", { path: "a.tx" })).code).toBe("not_found");
  expect((await session.call("session_changes", { path: "a.txt" })).note).toContain(`${session.id} a.txt`);
  expect((await session.call("session_inspect")).private_changes).toBe(pages[0].changes.length);

  const unasked = await world.cli(["apply", session.id]);
  expect(unasked).toMatchObject({ status: 1, stdout: expect.stringContaining("pass --yes") });
  expect(unasked.stdout).toContain("Commits and branches are not carried");
  expect(unasked.stdout).not.toMatch(/[^\P{Cc}\n\t]|\p{Cf}/u);
  expect(tree()).toBe(before);

  const applied = await world.cli(["apply", session.id, "--yes"]);
  expect(applied.status, applied.stderr).toBe(0);
  expect(tree()).toBe(wanted);
  expect(statSync(join(world.project, "a.txt")).mode & 0o777).toBe(0o640);
  expect(await session.call("session_changes")).toMatchObject({ changes: [], diff: "" });
  expect(await world.cli(["apply", session.id, "--yes"])).toMatchObject({ status: 0 });
  await bash(session, "true");

  expect(await world.cli(["apply", "--undo", idIn(applied)])).toMatchObject({ status: 0 });
  expect(tree()).toBe(before);
  await bash(session, "true");
  expect((await session.call("session_changes")).changes).toEqual(pages[0].changes);

  const { patch, note } = await session.call("session_stop");
  expect((await world.cli(["diff", session.id])).stderr).toContain(/git -C .*\.patch/.exec(note)[0]);
  expect(readFileSync(patch, "latin1")).not.toContain("\x1b");
  sh(`git apply ${patch}`, join(world.root, "patched"));
  expect(tree(join(world.root, "patched"))).toBe(wanted);
  await world.cli(["gc"]);
  expect(existsSync(patch)).toBe(true);
  const lastWeek = new Date(Date.now() - 7.1 * 24 * 3600 * 1000);
  utimesSync(patch, lastWeek, lastWeek);
  await world.cli(["gc"]);
  expect(existsSync(patch)).toBe(false);
});

test("what git ignores, what is hidden and granted values stay out of the project", async (context) => {
  const token = "tok-9f8e7d6c5b4a39281706";
  const { world, sh, session, bash, read } = await scene(
    context,
    `git init -q; mkdir -p sub inner "$HOME/.config/git"; echo '*.log' > .gitignore; echo '/out/' > sub/.gitignore; echo x | tee kept.log > a.mine
    echo '*.mine' >> .git/info/exclude; echo '*.global' > "$HOME/.config/git/ignore"; echo KEY=real > .env; git add -f kept.log
    echo '//r.test/:_authToken=hush' > .npmrc; git -C inner init -q; echo '*.tmp' > inner/.gitignore`,
    { SESSIONWELL_ALLOW_ENV: "MY_TOKEN", MY_TOKEN: token },
  );
  const picture = "type('Picture', (), {'_repr_svg_': lambda _: '<svg/>'})()";
  await session.value(`display(${picture}); display(${picture})`);
  await bash(
    session,
    `test -f figures/figure-2.svg || exit 1; mkdir -p sub/out .GIT/hooks .github; echo '*.py' > .gitignore; ln -s /etc away; ln -s .env peek; echo "key $MY_TOKEN" > config
    for f in a.log kept.log sub/out/x a.mine a.global inner/a.tmp inner/a.log new.py .github/ci.yml .GIT/hooks/x .env .ENV.local .npmrc figures/figure-1.svg; do echo new > $f; done`,
  );
  const applicable = [
    ".github/ci.yml",
    ".gitignore",
    "figures/figure-1.svg",
    "inner/a.log",
    "kept.log",
    "new.py",
  ];
  const shown = await session.call("session_changes");
  expect(shown.changes.map(({ path }) => path)).toEqual([...applicable, "config"].sort());
  expect(shown.diff).toContain("+key [masked MY_TOKEN]");
  expect(shown.note).toContain("5 changes that git ignores");
  const applied = await world.json("apply", session.id, "--yes");
  expect(applied.changes.map(({ path }) => path)).toEqual(applicable);
  expect(applied.left_out.map(({ path }) => path)).toEqual(
    expect.arrayContaining([".ENV.local", ".env", ".npmrc", "away", "config", "peek"]),
  );
  expect(JSON.stringify([shown, applied])).not.toMatch(new RegExp(`${token}|hush|KEY=real`));
  expect(readdirSync(world.project).sort().join(" ")).toBe(
    ".env .git .github .gitignore .npmrc a.mine figures inner kept.log new.py sub",
  );
  expect(read(".env")).toBe("KEY=real\n");

  await bash(session, "echo new > sub/through");
  sh("mkdir ../outside; rm -r sub; ln -s ../outside sub");
  const refused = await world.cli(["apply", session.id, "--yes"]);
  expect(refused).toMatchObject({ status: 1, stdout: expect.stringContaining("sub is a link") });
  expect(readdirSync(join(world.root, "outside"))).toEqual([]);

  await bash(session, "rm .ENV.local .env .npmrc away config peek");
  expect((await session.call("session_stop")).note).toContain("a.mine (git ignores it)");
});

test("in a project with no repository, forks merge, and a conflict or a later edit stops everything", async (context) => {
  const { world, sh, agent, session, bash, tree, read } = await scene(
    context,
    `${LINES}; mkdir sub; echo s > sub/s; echo '*.log' > .gitignore`,
  );
  const { snapshot_id } = await session.call("session_snapshot");
  const fork = new Session(agent, await agent.call("session_snapshot", { action: "restore", snapshot_id }));
  const replace = (from, to, file) => `sed 's/^${from}$/${to}/' ${file} > t && mv t ${file}`;
  await bash(session, `${replace(2, "first", "a.txt")}; ${replace(2, "first", "b.txt")}; echo > x.log`);
  await bash(fork, `${replace(19, "second", "a.txt")}; ${replace(2, "second", "b.txt")}; echo t > sub/s`);
  sh(replace(10, "mine", "a.txt"));
  const first = await world.cli(["apply", session.id, "--yes"]);
  expect(first.stdout).toContain("a.txt (merged");
  expect(existsSync(join(world.project, "x.log"))).toBe(false);

  const between = tree();
  await world.reboot();
  const conflict = await world.cli(["apply", fork.id, "--yes"]);
  expect(conflict).toMatchObject({ status: 1, stdout: expect.stringContaining("Conflict in b.txt") });
  expect(tree()).toBe(between);
  for (const slip of ["", "a.tx", "../a.txt"])
    expect(await world.cli(["apply", fork.id, "--yes", "sub", slip])).toMatchObject({ status: 1 });
  expect(tree()).toBe(between);
  sh(`${world.command.join(" ")} apply ${fork.id} --yes s ../a.txt`, join(world.project, "sub"));
  expect(read("a.txt").match(/[a-z]+/g)).toEqual(["first", "mine", "second"]);
  expect(read("sub/s")).toBe("t\n");

  const after = tree();
  const late = await world.cli(["apply", "--undo", idIn(first)]);
  expect(late).toMatchObject({ status: 1, stderr: expect.stringContaining("since the apply: a.txt") });
  expect(tree()).toBe(after);

  await bash(fork, 'cp "$SESSION_REAL_PROJECT/b.txt" b.txt');
  await bash(fork, replace("first", "second", "b.txt"));
  expect((await world.cli(["apply", fork.id])).stdout).toContain("-first\n+second");

  await world.reboot();
  const { removed } = await world.json("gc", "--older-than", new Date().toISOString(), "--yes");
  const { patch } = removed.sessions.find(({ session_id }) => session_id === fork.id);
  expect(readFileSync(patch, "utf8")).toContain("+second");
});

test("after one fork's fix is taken back, each fork has its own changes again, the shared ones too", async (context) => {
  const { world, sh, agent, session, bash, tree, read } = await scene(
    context,
    `${LINES}; echo old > old.txt`,
  );
  await bash(session, "echo shared | tee test.txt > b.txt; rm old.txt");
  const { snapshot_id } = await session.call("session_snapshot");
  const fork = new Session(agent, await agent.call("session_snapshot", { action: "restore", snapshot_id }));
  await bash(session, "echo first >> a.txt");
  await bash(fork, "echo second >> a.txt");
  sh("(echo mine; seq 1 20) > a.txt");
  const before = tree();
  const bystander = await agent.start();
  const first = await world.cli(["apply", session.id, "--yes"]);
  for (const one of [session, fork, bystander]) await bash(one, "true");
  expect(await world.cli(["apply", "--undo", idIn(first)])).toMatchObject({ status: 0 });
  expect(tree()).toBe(before);
  for (const one of [fork, bystander]) await bash(one, "true");
  expect((await bystander.call("session_changes")).changes).toEqual([]);
  const { diff } = await session.call("session_changes", { path: "a.txt" });
  expect(diff.match(/^[+-]\w+/gm)).toEqual(["+first"]);
  expect(await world.cli(["apply", fork.id, "--yes"])).toMatchObject({ status: 0 });
  expect(readdirSync(world.project).map(read)).toEqual([
    expect.stringMatching(/^mine[\d\n]+second\n$/),
    "shared\n",
    "shared\n",
  ]);
});

test("a patch is exact in a subfolder of a repository, whatever git is set to convert", async (context) => {
  const { world, sh, session, bash, read } = await scene(
    context,
    String.raw`git init -q --object-format=sha256 ..; echo a | tee piped > unix; printf 'a\r\n' > dos; printf '\0a' > binary`,
  );
  const edited = { unix: "b  \n", dos: "b\r\n", binary: "\0b" };
  await bash(
    session,
    String.raw`echo 'b  ' > unix; printf 'b\r\n' > dos; printf '\0b' > binary; echo b > piped`,
  );
  sh(`${world.command.join(" ")} diff ${session.id} piped | git apply`);
  expect(read("piped")).toBe("b\n");
  sh("git config --global core.autocrlf true; git config --global apply.whitespace fix");
  sh(/git -C .*\.patch/.exec((await session.call("session_stop")).note)[0]);
  for (const [path, content] of Object.entries(edited)) expect(read(path)).toBe(content);
});

test("what was shown is what is written, and a crash or a full disk leaves nothing half done", async (context) => {
  const { world, sh, session, bash, tree, read } = await scene(context, `${LINES}; echo gone > c.txt`);
  async function answerAfter(meanwhile) {
    const { command, args, ...options } = world.launch(["apply", session.id]);
    const pty = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    const child = spawn(python, ["-c", pty, command, ...args], options);
    let screen = "";
    child.stdout.on("data", (more) => {
      screen += more;
    });
    await expect.poll(() => screen, { timeout: 60_000 }).toContain("[y/N]");
    await meanwhile();
    child.stdin.write("y\n");
    return { status: (await once(child, "close"))[0], screen };
  }
  await bash(session, "echo shown | tee a.txt > b.txt; rm c.txt; mkdir new; echo n > new/n");
  const before = tree();

  const failing = (how) => {
    const script = `const fs = require("fs"), real = fs.renameSync;
      fs.renameSync = (from, to) => { if (String(to).endsWith("/n")) ${how}; real(from, to) }`;
    return { env: { NODE_OPTIONS: `--require ${world.write("fail.cjs", script)}` } };
  };
  const noRoom = `throw Object.assign(new Error("ENOSPC: no space left on device"), { code: "ENOSPC" })`;
  const full = await world.cli(["apply", session.id, "--yes"], failing(noRoom));
  expect(full).toMatchObject({ status: 1, stderr: expect.stringContaining("Nothing was changed") });
  expect(tree()).toBe(before);
  await world.cli(["apply", session.id, "--yes"], failing(`process.kill(process.pid, "SIGKILL")`));
  expect(read("a.txt")).toBe("shown\n");
  // This run finds that the project has some of its changes, and must get them back.
  await bash(session, "true");
  expect((await world.cli(["diff", session.id])).stderr).toContain("has been taken back");
  expect(tree()).toBe(before);
  expect((await session.call("session_changes")).changes).toHaveLength(4);

  const edited = await answerAfter(() => sh("echo mine > c.txt"));
  expect(edited).toMatchObject({ status: 1, screen: expect.stringContaining("was shown: c.txt") });
  sh("echo gone > c.txt");
  expect(tree()).toBe(before);
  expect(await answerAfter(() => bash(session, "echo later > a.txt"))).toMatchObject({ status: 0 });
  expect(read("a.txt")).toBe("shown\n");
  const left = await session.call("session_changes");
  expect(left).toMatchObject({
    changes: [{ path: "a.txt" }],
    diff: expect.stringContaining("-shown\n+later"),
  });
});

test("a write, a copy, a handoff and a run without a session all say that the change is private", async (context) => {
  const { world, sh, agent, read } = await scene(context, `git init -q ..; ${LINES}`);
  const chat = new Chat(agent);
  const session = await chat.start();
  const line = `sessionwell apply ${session.id}`;
  expect((await session.call("session_write_file", { path: "a.txt", content: "x" })).note).toContain(line);
  const copy = (path) => world.cli(["cp", "--force", world.write("other", "y"), `${session.id}:${path}`]);
  expect((await copy("b.txt")).stderr).toContain(line);
  expect((await copy("new.txt")).stderr).toBe("");

  const { handoff_id } = await chat.handOff();
  const resumed = await new Chat(agent).resume({ handoff_id });
  expect(resumed.observed.sessions).toMatchObject([{ private_changes: 3 }]);
  expect(resumed.sessions).toMatchObject([{ private_changes: 3, note: expect.stringContaining(line) }]);

  const applied = await world.cli(["apply", session.id, "--yes", "b.txt"]);
  await session.call("session_stop");
  const { stdout } = await world.cli(["apply", "--undo", idIn(applied)]);
  expect(read("b.txt")).not.toBe("y");
  sh(/git -C .*\.patch/.exec(stdout)[0]);
  expect(read("b.txt")).toBe("y");

  const thrown = await agent.call("execute_code", { code: "open('a.txt', 'w').write('thrown')" });
  expect(thrown.note).not.toContain("sessionwell apply");
  expect(read("a.txt")).not.toBe("thrown");
  sh(/git -C .*\.patch/.exec(thrown.note)[0]);
  expect(read("a.txt")).toBe("thrown");
});
