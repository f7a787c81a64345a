import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, mkdirSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { idsOf, LONG_AGO, watchedWorld } from "./support/transcripts.ts";

const QUESTION = { questions: [{ question: "Which port?" }] };

test("without live files, the transcript tells what it can", async () => {
  const { chat, get } = await watchedWorld();
  const asked = () => chat().user("Go").tool("AskUserQuestion", QUESTION);
  const cases = [
    [chat().user("Go"), { activity: "working" }],
    [chat({ at: LONG_AGO }).user("Go"), { activity: "unknown" }],
    [chat().user("Go").tool("Bash", { command: "make" }), { activity: "unknown" }],
    [chat().user("Go").reply(""), { activity: "idle" }],
    [asked(), { activity: "waiting", waiting_for: "input needed: Which port?" }],
    [asked().user("[Request interrupted by user]"), { activity: "idle", waiting_for: null }],
    [
      chat().user("Go").reply("a").user("<bash-input>ls</bash-input>").user("<bash-stdout>"),
      { activity: "idle" },
    ],
    [
      chat().user("Go").apiError("Overloaded").state({ type: "mode" }),
      { activity: "failed", failure: "Overloaded" },
    ],
    [chat().user("Go").apiError("Overloaded").user("Again").reply("a"), { activity: "idle" }],
  ];
  for (const [one, row] of cases) expect(await get(one)).toMatchObject(row);
});

test("a live file outranks the transcript, and its session comes first", async () => {
  const { chat, get, list } = await watchedWorld();
  const newer = chat().user("Newer").reply("a");
  const one = chat({ at: LONG_AGO }).user("Go").live("waiting", { waitingFor: "input needed" });
  expect(await get(one)).toMatchObject({
    activity: "waiting",
    waiting_for: "input needed",
    pid: process.pid,
  });
  one.tool("Bash", { command: "make" }).live("waiting", { waitingFor: "permission prompt" });
  expect(await get(one)).toMatchObject({
    waiting_for: "permission prompt: Bash: make",
    resume_command: null,
    resume_note: expect.stringContaining(`process ${process.pid} on ${hostname()}, in /home/ada/shop`),
  });
  expect(idsOf(await list())).toEqual([one.id, newer.id]);
  expect(await get(one.live("busy"))).toMatchObject({ activity: "working", waiting_for: null });
  expect(await get(one.live("idle"))).toMatchObject({ activity: "idle", waiting_for: null });
  expect((await get(one.apiError("Overloaded"))).activity).toBe("failed");
});

test("the file of a dead process means ended", async () => {
  const { chat, get } = await watchedWorld();
  const one = chat()
    .user("Go")
    .live("waiting", { pid: spawnSync("true").pid });
  expect(await get(one)).toMatchObject({ activity: "ended", pid: null, waiting_for: null });
});

test("a reused pid means ended", async () => {
  const { chat, get } = await watchedWorld();
  expect(await get(chat().user("Go").live("busy", { procStart: "1000000000" }))).toMatchObject({
    activity: "ended",
    pid: null,
  });
});

test("a link is unknown until a local session is bridged to it", async () => {
  const { chat, get, update } = await watchedWorld();
  const watching = { watch_state: "watching" };
  expect(await update({ id: "https://claude.ai/code/session_01Ab?from=x" }, watching)).toMatchObject({
    claude_code_session_id: "session_01Ab",
    activity: "unknown",
    resume_command: "claude --teleport session_01Ab",
  });
  chat().user("Go").state({ type: "bridge-session", bridgeSessionId: "cse_01Ab" }).live("busy");
  expect(await get({ id: "cse_01Ab" })).toMatchObject({ activity: "working", pid: process.pid });
  expect((await update({ id: "https://example.invalid/code/session_1" }, watching)).code).toBe("validation");
});

const TOKEN = `ghp_${"aB3dE5fG7hJ9".repeat(3)}`;
const LIKE_SECRETS = [TOKEN, `é "${TOKEN}"`, "password=Tr0ub4dor3xyz", "[secret: password]"];

test("a folder that looks like a secret is masked everywhere but in the command", async () => {
  const { chat, get } = await watchedWorld();
  const one = chat({ cwd: `/home/ada/${TOKEN}` }).user("Go");
  const { resume_command, reply_lines, ...rest } = await get(one);
  expect(resume_command).toBe(`cd /home/ada/${TOKEN} && claude --resume ${one.id}`);
  expect(rest.cwd).toBe("/home/ada/[secret: GitHub token]");
  expect(JSON.stringify(rest)).not.toContain(TOKEN);
});

test("resume_command survives a shell, whatever the folder's name", async () => {
  const { world, chat, get } = await watchedWorld();
  const claude = world.write("bin/claude", '#!/bin/sh\nprintf "%s|%s|%s" "$PWD" "$1" "$2"\n');
  chmodSync(claude, 0o755);
  for (const name of ["a b", `it's "x"`, "$(echo x)`echo y`;*", "two\nlines\\", "-é中!", ...LIKE_SECRETS]) {
    const cwd = join(world.project, name);
    mkdirSync(cwd);
    const one = chat({ cwd })
      .user("Go")
      .user("Deeper", { cwd: `${cwd}/src` });
    const options = { env: { PATH: dirname(claude) }, encoding: "utf8" };
    expect(execFileSync("/bin/sh", ["-c", (await get(one)).resume_command], options)).toBe(
      `${cwd}|--resume|${one.id}`,
    );
  }
});
