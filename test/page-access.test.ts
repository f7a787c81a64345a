import { spawn } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { expect, test } from "vitest";
import { shellWord } from "../src/core/text.ts";
import { Chat } from "./support/chats.ts";
import { shiftableClock } from "./support/clock.ts";
import { servePage } from "./support/page.ts";
import { python } from "./support/programs.ts";
import { Transcript, tokensOf, usageOf } from "./support/transcripts.ts";
import { newWorld } from "./support/world.ts";

async function enteredPage(world) {
  const page = await servePage(world);
  const post = (path, body, headers) =>
    fetch(`${page.origin}/api/${path}`, { method: "POST", body: JSON.stringify(body), headers });
  const enter = (link) => post("enter", { code: link.split("=")[1] });
  const { token } = await (await enter(page.link)).json();
  const signed = { authorization: `Bearer ${token}` };
  const call = async (name, input = {}) => (await post(`tools/${name}`, input, signed)).json();
  return { ...page, post, enter, signed, call };
}

test("a link works once, and only the page's own origin gets in", async () => {
  const { link, origin, anotherLink, post, enter, signed } = await enteredPage(newWorld());
  expect(origin).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  const answers = {
    used: await enter(link),
    another: await enter(await anotherLink()),
    unsigned: await post("tools/session_list", {}),
    signed: await post("tools/session_list", {}, { ...signed, origin }),
    otherPort: await post("tools/session_list", {}, { ...signed, origin: "http://127.0.0.1:1" }),
    sandboxedFrame: await post("tools/session_list", {}, { ...signed, origin: "null" }),
    runsCode: await post("tools/execute_code", { code: "1" }, signed),
    list: await post("tools/session_list", [], signed),
    huge: await post("tools/session_list", { cursor: "x".repeat(70_000) }, signed),
  };
  expect(Object.fromEntries(Object.entries(answers).map(([name, { status }]) => [name, status]))).toEqual({
    ...{ used: 401, another: 200, unsigned: 401, signed: 200, otherPort: 403, sandboxedFrame: 403 },
    ...{ runsCode: 404, list: 400, huge: 413 },
  });
  const [rebound] = await once(request(origin, { headers: { host: "rebound.test" } }).end(), "response");
  const [forwarded] = await once(request(origin, { headers: { host: "localhost:8" } }).end(), "response");
  expect([rebound.statusCode, forwarded.statusCode]).toEqual([403, 200]);
});

test("looking uses nothing up, claims nothing, and counts each response once", async () => {
  const world = newWorld();
  const shiftBy = shiftableClock(world);
  const at = Date.now() - 3 * 86_400_000;
  const response = { id: "msg_1", usage: usageOf(1, 20, 300, 4000) };
  new Transcript(world, { at }).user("first").reply("a", response);
  const copy = new Transcript(world, { at }).user("first").reply("a", response);
  Object.assign(copy, { at: Date.now() - 1000 }).reply("b");
  const [chat, { call }] = await Promise.all([
    world.agent().then((agent) => new Chat(agent)),
    enteredPage(world),
  ]);
  const { use } = await call("token_use", { since: new Date(at - 86_400_000).toISOString() });
  expect(use.map(({ tokens }) => tokens)).toEqual([tokensOf(1, 20, 300, 4000), tokensOf(1, 2, 3, 4)]);
  expect(at - Date.parse(use[0].at)).toBeLessThan(900_000);

  const session = await chat.start();
  const { handoff_id } = await chat.handOff();
  expect(await call("handoff_preview", { handoff_id })).toMatchObject({ state: "open" });
  expect((await call("handoff_list")).handoffs).toMatchObject([{ state: "open" }]);
  const lastUse = async () => (await call("session_list")).sessions[0].last_used_at;
  const before = await lastUse();
  // A use is only noted if the last one was at least a second ago.
  shiftBy(5000);
  expect(await call("session_inspect", { session_id: session.id })).not.toHaveProperty("conversation_id");
  expect(await lastUse()).toBe(before);
  const { newly_connected } = await (await world.agent({}, { name: "second" })).call("well_list_workspaces");
  expect(newly_connected).toEqual([{ name: "test-agent" }]);
});

test("as a shell's background job it outlasts typing, and takes Enter after fg", async () => {
  const { command, env, project, root } = newWorld();
  const inTerminal = 'import pty; pty.spawn(["bash", "--norc", "-i"])';
  const shell = spawn(python, ["-c", inTerminal, `${root}/`], { env, cwd: project });
  let screen = "";
  shell.stdout.on("data", (text) => (screen += text));
  const links = () => screen.match(/http:\S+/g) ?? [];
  shell.stdin.write(`${command.map(shellWord).join(" ")} open --home ${env.SESSIONWELL_HOME} &\n`);
  await expect.poll(() => screen).toContain("After `fg`");
  // The second line waits in the terminal, where any reader sees it.
  shell.stdin.write("sleep 0.3\njobs\n");
  await expect.poll(() => screen).toMatch(/Running|Stopped/);
  expect(screen).not.toContain("Stopped");
  shell.stdin.write("fg\n\n");
  await expect.poll(links).toHaveLength(2);
});
