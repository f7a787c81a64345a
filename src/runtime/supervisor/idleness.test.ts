import { afterEach, expect, test, vi } from "vitest";
import { clock } from "../../core/awake.ts";
import { Idleness } from "./idleness.ts";

afterEach(() => void vi.restoreAllMocks());

/** A session that has just been used, whose checkpoints each take `saveMs`. */
function usedSession(saveMs = 0) {
  let now = 0;
  vi.spyOn(clock, "now").mockImplementation(() => now);
  const undo = {
    isOwed: false,
    giveWay() {},
    take: vi.fn(async () => {
      now += saveMs;
    }),
  };
  const session = { hibernatesAfter: { saved: 1800, unsaved: 86_400 } };
  const idleness = new Idleness(session, { sandbox: {} }, { isIdle: true }, {}, undo);
  idleness.noteUse();
  async function checkpointsAfter(ms: number) {
    now += ms;
    await idleness.tick();
    return undo.take.mock.calls.length;
  }
  return { idleness, undo, checkpointsAfter };
}

test("one checkpoint follows 300 ms of quiet, and each use begins the quiet again", async () => {
  const { idleness, checkpointsAfter } = usedSession();
  expect(await checkpointsAfter(299)).toBe(0);
  idleness.noteUse();
  expect([await checkpointsAfter(299), await checkpointsAfter(1), await checkpointsAfter(60_000)]).toEqual([
    0, 1, 1,
  ]);
});

test("on a team server the quiet must last a second", async () => {
  const { idleness, checkpointsAfter } = usedSession();
  idleness.noteShared();
  expect([await checkpointsAfter(999), await checkpointsAfter(1)]).toEqual([0, 1]);
});

test("a slow checkpoint is followed by a pause of four times its length", async () => {
  const { idleness, checkpointsAfter } = usedSession(10_000);
  expect(await checkpointsAfter(300)).toBe(1);
  idleness.noteUse();
  expect([await checkpointsAfter(39_999), await checkpointsAfter(1)]).toEqual([1, 2]);
});

test("no pause puts off an undo point that is owed", async () => {
  const { idleness, undo, checkpointsAfter } = usedSession(2000);
  await checkpointsAfter(300);
  idleness.noteUse();
  undo.isOwed = true;
  expect(await checkpointsAfter(1000)).toBe(2);
});
