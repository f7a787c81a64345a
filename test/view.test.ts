import { execFileSync } from "node:child_process";
import { existsSync, lstatSync, readFileSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { SessionFolder } from "../src/runtime/files/session-folder.ts";
import { listChanges } from "../src/runtime/view/list-changes.ts";
import { allow } from "./support/grants.ts";
import { asOrdinaryUser } from "./support/ordinary-user.ts";
import { needs } from "./support/programs.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const LARGE = Buffer.alloc(9 * 2 ** 20, "x");

function toolsFor(world, session) {
  const shell = (code) => session.run(code, { language: "bash" });
  return {
    shell,
    output: async (code) => (await shell(code)).stdout,
    put: (path, content) => world.write(`project/${path}`, content),
    real: (path) => readFileSync(join(world.project, path), "utf8"),
    listed: async (path = "") =>
      (await session.call("session_files", { path })).files.map((file) => file.path),
    changes: async (prefix = "") => {
      const changes = await listChanges(new SessionFolder(dirname(session.workdir)), world.project);
      return changes.filter(({ path }) => path.startsWith(prefix)).map(({ kind, path }) => `${kind} ${path}`);
    },
  };
}

describe("a view", () => {
  const shared = sharedWorld({ SESSIONWELL_DISK_MB: "20" });
  let session: Awaited<ReturnType<typeof shared.agent.start>>;
  let the: ReturnType<typeof toolsFor>;
  const link = (target, path) => symlinkSync(target, join(shared.world.project, path));

  beforeAll(async () => {
    const put = (path, content) => shared.world.write(`project/${path}`, content);
    for (const path of ["src/a.txt", "src/é ü.txt", ".env", "src/__pycache__/a.pyc"]) put(path, "one");
    for (const name of ["read", "write", "move"]) put(`large/${name}.bin`, LARGE);
    // Together these are over the session's disk limit.
    for (const index of [1, 2, 3, 4]) put(`data/${index}.bin`, LARGE.subarray(0, 6 * 2 ** 20));
    put("node_modules/left/index.js", "module.exports = require('./side.js')");
    put("node_modules/left/side.js", "module.exports = 'real'");
    put("node_modules/left/secrets.json", "{}");
    put("node_modules/.pnpm/right@1/node_modules/right/index.js", "module.exports = 'right'");
    put("node_modules/@ours/.keep", "");
    put("packages/lib/index.js", "module.exports = 'lib'");
    link(".pnpm/right@1/node_modules/right", "node_modules/right");
    link("../../packages/lib", "node_modules/@ours/lib");
    link(join(shared.world.project, "src/a.txt"), "absolute");
    link(".env", "to-secret");
    session = await shared.agent.start();
    the = toolsFor(shared.world, session);
  });

  test("shows the project without its secrets and caches, and none of it counts as the session's", async () => {
    expect(await the.output('cat "$PROJECT/src/é ü.txt" absolute to-secret .env; ls -A src')).toBe(
      "oneonea.txt\né ü.txt\n",
    );
    const run = await the.shell("echo new > src/new.txt");
    expect(run).toMatchObject({ ok: true, artifacts_created: [{ path: "src/new.txt", size: 4 }] });
    expect(run.note).toBeUndefined();
    expect([await the.listed(), await the.listed("src")]).toEqual([["src"], ["src/new.txt"]]);
    expect(await the.changes()).toEqual(["added src/new.txt"]);
  });

  test("follows the person's edits, also for the file tools", async () => {
    for (const path of ["follow/edited", "follow/deleted", "follow/to-folder", "follow/to-file/a"])
      the.put(path, "1");
    expect((await the.shell("true")).artifacts_created).toBeUndefined();
    for (const path of ["deleted", "to-folder", "to-file"])
      rmSync(join(shared.world.project, "follow", path), { recursive: true });
    for (const path of ["follow/edited", "follow/to-folder/a", "follow/to-file"]) the.put(path, "2");
    expect((await session.call("session_read_file", { path: "follow/edited" })).content).toBe("2");
    expect(await the.output("cd follow; ls; cat to-folder/a to-file")).toBe("edited\nto-file\nto-folder\n22");
    expect(await the.changes("follow")).toEqual([]);
  });

  test("finds every kind of change, says that it is private, and takes a rewrite for none", async () => {
    for (const name of [
      "mode",
      "same-stamp",
      "rewritten",
      "to-folder",
      "to-link",
      "mapped",
      "folder/a",
      "linked",
    ])
      the.put(`kinds/${name}`, "abc");
    const run =
      await the.shell(`cd "$PROJECT/kinds"; chmod +x mode; cp -p same-stamp "$TMPDIR/t"; printf xyz > same-stamp
      touch -r "$TMPDIR/t" same-stamp; printf abc > rewritten; rm to-folder; mkdir to-folder; touch to-folder/a
      ln -sf mode to-link; mv folder renamed; ln linked other; printf d >> other; cd ..`);
    expect(run.note).toMatch(new RegExp(`and 3 more is private.*sessionwell apply ${session.id}$`));
    const mapped = await session.run(
      'import mmap; f = open("kinds/mapped", "r+b"); m = mmap.mmap(f.fileno(), 0); m[0] = 65; m.close()',
    );
    expect(mapped.note).toContain('"kinds/mapped" is private');
    expect((await the.changes("kinds")).join(", ").replaceAll("kinds/", "")).toBe(
      "deleted folder/a, modified linked, modified mapped, modified mode, added other, added renamed/a, modified same-stamp, deleted to-folder, added to-folder/a, modified to-link",
    );
    expect(the.real("kinds/same-stamp")).toBe("abc");
    expect((await the.shell("true")).note).toBeUndefined();
  });

  test("says a conflict once, and a file that is put back follows the project again", async () => {
    the.put("both", "base");
    await the.shell('cd "$PROJECT"; printf ours > both');
    the.put("both", "theirs");
    expect(await the.shell("cat both")).toMatchObject({
      stdout: "ours",
      note: expect.stringMatching(/^Conflict.*"both"/),
    });
    the.put("both", "theirs again");
    expect((await the.shell("printf base > both")).note).toBeUndefined();
    expect(await the.output("cat both")).toBe("theirs again");
  });

  test("takes a base while the run goes on", async () => {
    the.put("long", "base");
    const run = await session.begin(
      'open("long", "w").write("ours"); print(flush=True)\nimport time; time.sleep(60)',
    );
    const folder = new SessionFolder(dirname(session.workdir));
    await expect
      .poll(() => readFileSync(join(folder.view, "changes.json"), "utf8"), { timeout: 20_000 })
      .toContain('"long"');
    the.put("long", "theirs");
    await shared.agent.call("run_cancel", { run_id: run });
    const change = (await listChanges(folder, shared.world.project)).find(({ path }) => path === "long");
    expect(String(change.base.read())).toBe("base");
  });

  test("has the base of a file that the person saves during a run, before the run writes it", async () => {
    the.put("raced", "base");
    const run = await session.begin(`import os, time; print(flush=True)
while not os.path.exists("go"): time.sleep(0.01)
open("raced", "w").write("ours"); os.remove("go")`);
    the.put("raced", "theirs");
    // The supervisor has had the project's event by the time that it answers.
    await shared.agent.call("run_inspect", { run_id: run, wait: 0.02 });
    await session.call("session_write_file", { path: "$PROJECT/go", content: "" });
    await session.finish(run);
    const changes = await listChanges(new SessionFolder(dirname(session.workdir)), shared.world.project);
    expect(String(changes.find(({ path }) => path === "raced").base.read())).toBe("base");
    expect(await session.call("session_read_file", { path: "$PROJECT/raced" })).toMatchObject({
      path: "raced",
      content: "ours",
    });
    expect((await the.shell("true")).note).toMatch(/^Conflict.*"raced"/);
  });

  test("loses a file that becomes secret, which is no deletion", async () => {
    for (const name of ["kept", "deleted"]) the.put(`turns/${name}.pem`, "a certificate");
    await the.shell("rm turns/deleted.pem");
    for (const name of ["kept", "deleted"]) the.put(`turns/${name}.pem`, "-----BEGIN PRIVATE KEY-----\n");
    expect(await the.output("ls turns")).toBe("");
    expect(await the.changes("turns")).toEqual([]);
  });

  test("leads workspace links into the view, and follows packages that come and go", async () => {
    the.put("node_modules/later/index.js", "module.exports = 'later'");
    await session.call("session_write_file", {
      path: "packages/lib/index.js",
      content: "module.exports = 'ours'",
    });
    const written = await session.call("session_write_file", {
      path: "node_modules/left/side.js",
      content: "module.exports = 'patched'",
    });
    expect(written).toMatchObject({ ok: true, path: "node_modules/left/side.js" });
    const code = "['left', 'right', 'later', '@ours/lib'].map((name) => require(name)).join(' ')";
    expect((await session.run(code, { language: "node" })).result).toContain("patched right later ours");
    rmSync(join(shared.world.project, "node_modules/later"), { recursive: true });
    expect(await the.output("ls node_modules; ls -A node_modules/left")).toBe(
      "@ours\nleft\nright\nindex.js\nsecrets.json\nside.js\n",
    );
    expect(the.real("node_modules/left/side.js")).toContain("real");
    expect(await the.changes("node_modules")).toEqual([]);
  });

  test("lets the file tools through its links, and no further than code", async () => {
    const read = (path) => session.call("session_read_file", { path, max_bytes: 6 });
    expect(await read("large/read.bin")).toMatchObject({
      path: "large/read.bin",
      size: LARGE.length,
      content: "xxxxxx",
    });
    expect((await read("node_modules/right/index.js")).content).toBe("module");
    await the.shell(`ln -s ${shared.world.project}/.env planted; ln -s ${shared.world.project} whole`);
    for (const path of ["planted", "whole/.env", ".env"])
      expect((await read(path)).code).toBe("permission_denied");
    const out = join(shared.world.root, "out");
    for (const path of ["large", "node_modules", "whole"])
      await shared.world.cli(["cp", `${session.id}:${path}`, `${out}-${path}`]);
    expect(lstatSync(`${out}-large/read.bin`).size).toBe(LARGE.length);
    expect(readFileSync(`${out}-node_modules/right/index.js`, "utf8")).toContain("right");
    expect(existsSync(`${out}-whole/.env`)).toBe(false);
    const written = await session.call("session_write_file", { path: "large/write.bin", content: "small" });
    expect(written.note).toContain('"large/write.bin" is private');
    expect(await shared.world.json("cp", "src/a.txt", `${session.id}:src`)).toMatchObject({ files: 1 });
    expect(await the.changes("src/a")).toEqual([]);
    const source = shared.world.write("extra.js", "extra");
    expect(await shared.world.cli(["cp", source, `${session.id}:node_modules/right/`])).toMatchObject({
      status: 0,
    });
    expect(await the.output("cat large/write.bin node_modules/right/extra.js")).toBe("smallextra");
    expect(existsSync(join(shared.world.project, "node_modules/right/extra.js"))).toBe(false);
  });

  test("takes a large file that was moved for its content, and not for a link", async () => {
    await the.shell("l=large\nmv $l/mov* moved.bin");
    const changes = await listChanges(new SessionFolder(dirname(session.workdir)), shared.world.project);
    expect(changes.find(({ path }) => path === "moved.bin")).toMatchObject({
      kind: "added",
      now: { type: "file", size: LARGE.length },
    });
  });

  test("shows the real folder while it has a write grant, and keeps what was private there", async () => {
    for (const name of ["changed", "same"]) the.put(`granted/${name}`, "base");
    await the.shell("printf ours | tee granted/changed > granted/added");
    const grant = ["write", join(shared.world.project, "granted")];
    await allow(shared.world, ...grant);
    const run = await the.shell("cat granted/changed; printf real > granted/made");
    expect(run).toMatchObject({ stdout: "base", note: expect.stringContaining(".before-grant/") });
    await session.call("session_write_file", { path: "granted/written", content: "real" });
    expect([the.real("granted/made"), the.real("granted/written")]).toEqual(["real", "real"]);
    const changes = ["added granted/added", "modified granted/changed"];
    expect(await the.changes("granted")).toEqual(changes);
    expect((await session.run('import shutil; shutil.rmtree("granted")')).blocked.remedy).toContain(
      "keep the folder",
    );
    const byRealPath = await session.call("session_read_file", { path: `${grant[1]}/made` });
    expect(byRealPath.remedy).toBe('Use the relative path "granted/made".');
    expect((await the.shell("rm granted")).note).toContain("the real one is untouched");
    await allow(shared.world, "revoke", ...grant);
    expect(
      await the.output('cd "$PROJECT"; cat granted/{added,changed,made,same}; ls -d .before-grant'),
    ).toBe("oursoursrealbase");
    expect(await the.changes("granted")).toEqual(changes);
  });

  test("keeps its files while the project is missing, and its changes through a crash", async () => {
    const { project } = shared.world;
    const before = await the.changes();
    renameSync(project, `${project}-moved`);
    const run = await the.shell("cat src/a.txt").finally(() => renameSync(`${project}-moved`, project));
    expect(run).toMatchObject({ stdout: "one", note: expect.stringContaining("is missing") });
    await shared.world.reboot();
    the.put("src/a.txt", "two");
    expect(await the.output('cat "$PROJECT/src/a.txt"')).toBe("two");
    expect(await the.changes()).toEqual(before);
  });

  test("says that an export over the project's notebook is private", async () => {
    the.put("old.ipynb", "{}");
    const { note } = await session.call("session_export", { path: "old.ipynb", overwrite: true });
    expect([note, the.real("old.ipynb")]).toEqual([expect.stringContaining('"old.ipynb" is private'), "{}"]);
  });

  test("is there for a run with no session", async () => {
    const run = await shared.agent.call("execute_code", {
      language: "bash",
      code: "cat src/a.txt; rm src/a.txt",
    });
    expect(run).toMatchObject({
      stdout: the.real("src/a.txt"),
      note: expect.stringContaining("private to this run"),
    });
  });

  test("is left out on request, and only a session with one needs a later release", async () => {
    const empty = await shared.agent.start({ project_files: false });
    expect(await empty.value("import os; os.listdir()")).toBe("[]");
    const formatOf = ({ workdir }) => new SessionFolder(dirname(workdir)).readRecord().format;
    expect([empty, session].map(formatOf)).toEqual([1, 2]);
  });
});

test("a project that is large enough for a second thread shows whole", async () => {
  const world = newWorld();
  for (let index = 0; index < 1600; index++)
    world.write(
      `project/${index % 20}/${index}`,
      index % 100 === 0 ? LARGE.subarray(0, 200_000) : String(index),
    );
  const session = await world.session();
  expect(execFileSync("diff", ["-r", world.project, session.workdir], { encoding: "utf8" })).toBe("");
  expect(await toolsFor(world, session).changes()).toEqual([]);
});

test("an ordinary user's view works under Landlock, with read-only files and locked folders", async (context) => {
  needs(context, "landlock");
  const world = newWorld({ SESSIONWELL_SANDBOX: "landlock" });
  for (const path of ["frozen/a", "locked/b", "c"]) world.write(`project/${path}`, "1");
  world.write("project/large.bin", LARGE);
  execFileSync("chmod", ["-R", "a-w", join(world.project, "frozen")]);
  asOrdinaryUser(world);
  const the = toolsFor(world, await world.session());
  const run = await the.shell("cat frozen/a; echo $(wc -c < large.bin); echo 2 > c; chmod 0 locked");
  expect(run).toMatchObject({
    stdout: `1${LARGE.length}\n`,
    note: expect.stringContaining('to "c" is private'),
  });
  the.put("locked/b", "3");
  expect((await the.shell("chmod 755 locked")).note).toContain("could not be brought");
  expect(await the.output("cat locked/b")).toBe("3");
  expect(await the.changes()).toEqual(["modified c"]);
});
