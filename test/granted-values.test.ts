import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Session } from "./support/agent.ts";
import { filesHolding } from "./support/folders.ts";
import { allow } from "./support/grants.ts";
import { needs } from "./support/programs.ts";
import { newWorld } from "./support/world.ts";

const PASSWORD = "Zq8-madeUp-7wXk2LmPv";
const MASK = "[masked DB_PASS]";
const PIECES = /Zq8-madeUp-7|p-7wXk2LmPv/;

async function givenSession(code = "pw = os.environ['DB_PASS']") {
  const world = newWorld();
  await allow(world, "env", "DB_PASS");
  const session = await world.session({ DB_PASS: PASSWORD });
  await session.value(`import os\n${code}`);
  return { world, session };
}

const restore = async (agent, { snapshot_id }, more = {}) =>
  new Session(agent, await agent.call("session_snapshot", { action: "restore", snapshot_id, ...more }));

test("a value stays masked under a server that lacks it, after a revocation, in a fork and in a relative", async () => {
  const world = newWorld();
  const lacking = await world.agent();
  const relative = await lacking.start();
  const first = await restore(lacking, await relative.call("session_snapshot"));
  await allow(world, "env", "DB_PASS");
  const given = (await world.agent({ DB_PASS: PASSWORD })).attach(first);
  await given.value("import os; pw = os.environ['DB_PASS']");
  const saved = await given.call("session_snapshot");
  await allow(world, "revoke", "env", "DB_PASS");
  await world.reboot();
  const fork = await restore(lacking, saved);
  const forkOfFork = await restore(lacking, await fork.call("session_snapshot"));
  await restore(lacking, saved, { replace: true, session_id: relative.id });
  for (const session of [first, fork, forkOfFork, relative])
    expect(await session.value("pw, len(pw), pw[3:17]")).toBe(`('${MASK}', 20, '${MASK}')`);
});

test("a value that pandas cuts short, or that a colour splits, is masked, and only hashes are kept", async (context) => {
  needs(context, "pandas");
  const { world, session } = await givenSession("");
  const run = await session.run(`import pandas as pd
print(os.environ["DB_PASS"][:9] + "\\x1b[31m" + os.environ["DB_PASS"][9:])
with pd.option_context("display.max_colwidth", 21): print(pd.Series([os.environ["DB_PASS"] + "!"]).to_frame())`);
  expect(run.stdout).toMatch(/^\[masked DB_PASS\]\n.*\n0 +\[masked DB_PASS\]\.\.\.\n$/);
  await session.call("session_snapshot");
  expect(filesHolding(world.home, "madeUp")).toEqual([]);
});

test("files, their names and variables' names are masked, and a mask cannot be written over the value", async () => {
  const { world, session: given } = await givenSession();
  const made = await given.run(`open("app.ini", "w").write(f"é\\npassword = {pw}\\nport = 1\\n")
for n in "ab": open(f"{pw}-{n}.txt", "w").close()
os.mkfifo(pw + ".pipe")
globals()[pw] = (n for n in ())
short, among = pw, [pw]`);
  expect(made.artifacts_created).toContainEqual({ path: `${MASK}-a.txt`, size: 0 });
  const saved = await given.call("session_snapshot");
  await world.reboot();
  const session = (await world.agent()).attach(given);
  expect(JSON.stringify([made, saved, await session.call("session_inspect")])).not.toMatch(PIECES);

  const names = [];
  let cursor: string | undefined;
  do {
    const page = await session.call("session_files", { page_size: 1, cursor });
    names.push(page.files[0].path);
    cursor = page.next_cursor ?? undefined;
    expect(Buffer.from(cursor ?? "", "base64url").toString()).not.toMatch(PIECES);
  } while (cursor);
  expect(names).toEqual([`${MASK}-a.txt`, `${MASK}-b.txt`, `${MASK}.pipe`, "app.ini"]);

  const read = (more) => session.call("session_read_file", { path: "app.ini", ...more });
  const content = `é\npassword = ${MASK}\nport = 1\n`;
  expect(await read()).toMatchObject({ content, size: 44, truncated: false });
  expect(Buffer.from((await read({ encoding: "base64" })).content, "base64").toString()).toBe(content);
  expect(await read({ offset: 12, max_bytes: 5 })).toMatchObject({ content: `= ${MASK}`, next_offset: 17 });
  expect(await read({ offset: 31, max_bytes: 5 })).toMatchObject({ content: `${MASK}\np`, next_offset: 36 });

  const write = (path, text) => session.call("session_write_file", { path, content: text });
  expect(await write("app.ini", content.replace("1", "2"))).toMatchObject({ code: "validation" });
  expect(await write(names[0], "")).toMatchObject({ code: "validation" });
  expect(await session.value("pw in open('app.ini').read()")).toBe("True");
  expect((await write("notes.md", `It shows as ${MASK}.`)).ok).toBe(true);
  expect((await write("app.ini", "no password")).ok).toBe(true);
});

test("an export that holds a value needs --with-secrets, and its import masks it too", async () => {
  const { world, session } = await givenSession("");
  const file = join(world.root, "out.tar");
  const exported = async (...flags) =>
    world.json("export", (await session.call("session_snapshot")).snapshot_id, file, "--force", ...flags);
  expect((await exported()).ok).toBe(true);
  expect(readFileSync(file, "latin1")).not.toContain("fingerprints");
  rmSync(file);
  for (const [language, hold, drop, place] of [
    ["bash", 'echo "$DB_PASS" > kept', "rm kept", 'the file "kept"'],
    [
      "python3",
      "import os, pickle; across = pickle.PickleBuffer(bytearray(b'x' * (2**19 - 4) + os.environb[b'DB_PASS'] + b'x' * 9))",
      "del across",
      "a python3 variable",
    ],
    ["node", 'var wide = "€" + process.env.DB_PASS', "wide = 0", "a node variable"],
    ["python3", "pw = os.environ['DB_PASS']", "", "a python3 variable"],
  ]) {
    await session.run(hold, { language });
    expect(await exported()).toMatchObject({
      code: "permission_denied",
      error: expect.stringContaining(`DB_PASS, in ${place}`),
      remedy: expect.stringContaining("--with-secrets"),
    });
    if (drop) await session.run(drop, { language });
  }
  const { ai_session_id, action_id, task_count } = await session.agent.call("get_ai_session_status", {
    ai_session_id: session.started.conversation_id,
  });
  const handoff = { ai_session_id, action_id, task_count, handoff_prompt: "Goal: go on. Next: go on." };
  const { handoff_id } = await session.agent.call("session_handoff", handoff);
  expect(await world.json("handoff", "export", handoff_id, file)).toMatchObject({
    code: "permission_denied",
  });
  expect(existsSync(file)).toBe(false);
  expect((await world.json("handoff", "export", handoff_id, file, "--with-secrets")).ok).toBe(true);

  expect((await exported("--with-secrets")).ok).toBe(true);
  const other = newWorld();
  const imported = await restore(await other.agent(), await other.json("import", file));
  expect(await imported.value("pw")).toBe(`'${MASK}'`);
});

test("a damaged fingerprint has a copy, and two are named", async () => {
  const { world, session: given } = await givenSession();
  await given.call("session_snapshot");
  const session = (await world.agent()).attach(given);
  const folder = join(session.workdir, "../masks");
  const files = readdirSync(folder).map((name) => join(folder, name));
  await world.reboot();
  rmSync(files[0]);
  expect(await session.value("pw")).toBe(`'${MASK}'`);
  await world.reboot();
  for (const file of files) writeFileSync(file, readFileSync(file, "utf8").replace("DB_PASS", "DB_PASs"));
  expect((await session.run("pw")).error).toContain("damaged");
  expect((await session.call("session_stop")).ok).toBe(true);
});
