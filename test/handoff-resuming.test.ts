import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runAndCheckpoint, WAIT_FOR_GO, whenBegun } from "./support/cells.ts";
import { Chat, chatsOn, listedHandoffs } from "./support/chats.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const shared = sharedWorld();

const kindsOf = ({ drift }) => drift.map(({ kind }) => kind);
const idsOf = ({ candidates }) => candidates.map(({ handoff_id }) => handoff_id);

async function valueIn(chat, { session_id }, code) {
  return (await chat.call("execute_code", { session_id, code })).result;
}

test("the successor holds the variables and sees the runs, even after a reboot", async () => {
  const world = newWorld();
  const old = new Chat(await world.agent());
  const session = await old.start();
  const { run_id } = await session.run("total = 42; print('summed')");
  await old.handOff();
  await old.agent.client.close();
  await world.reboot();
  const next = new Chat(await world.agent());
  const { sessions, drift } = await next.resume();
  expect(drift).toEqual([]);
  expect(sessions).toMatchObject([
    { session_id: session.id, variables: ["total"], runs: [{ run_id, verdict: "OK", last_lines: "summed" }] },
  ]);
  expect(await valueIn(next, sessions[0], "total")).toBe("42");
  expect((await next.status()).observed.sessions).toMatchObject([{ session_id: session.id }]);
});

test("running work is listed, neither waited for nor interrupted, and checked again at pickup", async () => {
  const [old, next, forker] = chatsOn(shared.agent, 3);
  const session = await old.start();
  const checkpoint_at = await runAndCheckpoint(session, "total = 42");
  const run_id = await session.begin(`total = 0\n${WAIT_FOR_GO}`);
  await whenBegun(session);
  const handoff = await old.handOff();
  expect(handoff.observed).toMatchObject({
    sessions: [{ state: "busy", checkpoint_at }],
    running_runs: [{ run_id }],
  });
  expect(handoff.not_checked).toContainEqual(expect.stringContaining(checkpoint_at));
  const during = await next.resume(handoff);
  expect(during.sessions[0].runs[0]).toMatchObject({ run_id, state: "running", last_lines: "waiting" });
  expect(during.drift).toEqual([]);
  expect(await valueIn(forker, (await forker.resume(handoff, { fork: true })).sessions[0], "total")).toBe(
    "42",
  );

  writeFileSync(join(session.workdir, "go"), "");
  await session.finish(run_id);
  expect((await next.resume(handoff)).drift).toEqual([
    { kind: "run_finished", detail: `${run_id} has finished, with the verdict OK.` },
  ]);
});

test("a session that is busy with its first run does not keep a fork from the others", async () => {
  const [old, next] = chatsOn(shared.agent, 2);
  const [busy, idle] = [await old.start(), await old.start()];
  await idle.value("total = 42");
  await busy.begin(WAIT_FOR_GO);
  const { sessions } = await next.resume(await old.handOff(), { fork: true });
  const copy = sessions.find(({ copy_of }) => copy_of === idle.id);
  expect(await valueIn(next, copy, "total")).toBe("42");
  expect((await busy.call("session_inspect")).state).toBe("busy");
});

test("a run that was started without a session reaches the successor too", async () => {
  const [old, next] = chatsOn(shared.agent, 2);
  const code = "import time\nprint('training')\ntime.sleep(600)";
  const { run_id } = await old.call("execute_code", { code, background: true });
  const handoff = await old.handOff();
  const runs = async () => (await next.resume(handoff)).sessions.flatMap((session) => session.runs);
  await expect.poll(runs).toMatchObject([{ run_id, state: "running", last_lines: "training" }]);
  expect((await next.resume(handoff)).drift).toEqual([]);
  await next.call("run_cancel", { run_id });
  await expect.poll(runs).toMatchObject([{ run_id, verdict: "CANCELLED" }]);
  expect(kindsOf(await next.resume(handoff))).toEqual(["run_finished"]);
});

test("a session that was used since, or is gone, is drift", async () => {
  const [old, next] = chatsOn(shared.agent, 2);
  const session = await old.start();
  const handoff = await old.handOff();
  expect(await session.value("6 * 7")).toBe("42");
  expect(kindsOf(await next.resume(handoff, { preview: true }))).toEqual(["session_used"]);
  await shared.world.cli(["stop", session.id]);
  expect(await next.resume(handoff)).toMatchObject({
    sessions: [],
    drift: [{ kind: "session_gone", detail: `${session.id} no longer exists.` }],
  });
});

test("a preview changes nothing", async () => {
  const [old, reader, next] = chatsOn(shared.agent, 3);
  const handoff = await old.handOff({ rules: ["Be brief."] });
  const before = await reader.status();
  expect((await reader.resume(handoff, { preview: true, fork: true })).rules).toEqual(["Be brief."]);
  expect(await reader.status()).toEqual(before);
  expect((await next.resume(handoff)).ok).toBe(true);
});

test("of racing claims one wins and may ask again, and the others can fork", async () => {
  const old = new Chat(shared.agent);
  const session = await old.start();
  await session.value("total = 42");
  const handoff = await old.handOff();
  const rivals = [...chatsOn(shared.agent, 4), ...chatsOn(await shared.world.agent(), 4)];
  const replies = await Promise.all(rivals.map((chat) => chat.resume(handoff)));
  const won = replies.findIndex(({ ok }) => ok);
  const refusal = {
    code: "conflict",
    claimed_by: replies[won].ai_session_id,
    remedy: expect.stringContaining("fork"),
  };
  expect(replies.toSpliced(won, 1)).toMatchObject(Array(7).fill(refusal));
  expect((await rivals[won].resume(handoff)).sessions).toMatchObject([{ session_id: session.id }]);

  const loser = rivals[(won + 1) % 8];
  const [copy] = (await loser.resume(handoff, { fork: true })).sessions;
  expect(copy.copy_of).toBe(session.id);
  expect(await valueIn(loser, copy, "total += 1; total")).toBe("43");
  expect(await session.value("total")).toBe("42");
  for (const again of [{ fork: true }, { preview: true }])
    expect((await loser.resume(handoff, again)).sessions).toMatchObject([{ session_id: copy.session_id }]);
});

test("a chat cannot resume its own handoff, with or without the id", async () => {
  const chat = new Chat(await newWorld().agent());
  const handoff = await chat.handOff();
  expect((await chat.resume(handoff)).code).toBe("conflict");
  expect((await chat.resume()).code).toBe("conflict");
});

test("several open handoffs are candidates, and a repeat finds what it claimed", async () => {
  const [one, two, next] = chatsOn(await newWorld().agent(), 3);
  const older = await one.handOff();
  const newer = await two.handOff();
  expect(idsOf(await next.resume()).sort()).toEqual([newer.handoff_id, older.handoff_id].sort());
  await next.resume(older);
  expect((await next.resume()).handoff_id).toBe(older.handoff_id);
});

test("another worktree's handoff is only a candidate", async () => {
  const world = newWorld();
  const { handoff_id, observed } = await new Chat(await world.agent()).handOff();
  world.project = join(world.root, "sibling");
  mkdirSync(world.project);
  const reply = await new Chat(await world.agent()).resume();
  expect(reply.candidates).toMatchObject([{ handoff_id, worktree: observed.worktree, state: "open" }]);
  expect(reply).not.toHaveProperty("handoff_prompt");
});

test("a revised handoff is superseded, and one of over 14 days resumes by its id only", async () => {
  const world = newWorld();
  const old = new Chat(await world.agent());
  await old.handOff();
  const handoff = await old.handOff();
  expect((await listedHandoffs(world)).map(({ state }) => state)).toEqual(["open", "revised"]);
  const after = async (days) => {
    const clock = world.write(
      `${days}.cjs`,
      `const { now } = Date; Date.now = () => now() + ${days} * 864e5;`,
    );
    return new Chat(await world.agent({ NODE_OPTIONS: `--require ${clock}` }));
  };
  const [early, late] = await Promise.all([after(13), after(14)]);
  expect((await early.resume({}, { preview: true })).handoff_id).toBe(handoff.handoff_id);
  expect(idsOf(await late.resume())).toEqual([]);
  expect((await late.resume(handoff)).note).toContain("written 14 days ago");
});
