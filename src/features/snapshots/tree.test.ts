import { expect, test } from "vitest";
import type { SessionRow } from "../sessions/store.ts";
import type { SnapshotRow } from "./store.ts";
import { treeOf } from "./tree.ts";

const saved = (
  snapshot_id: string,
  session_id: string,
  created_at: string,
  forked_from: string | null = null,
) => ({ snapshot_id, session_id, created_at, forked_from }) as SnapshotRow;
const live = (session_id: string, forked_from: string | null = null) =>
  ({ session_id, forked_from }) as SessionRow;

test("snapshots without steps, as release 0.1.0 left them, follow their order of saving and their forks", () => {
  const rollBack = {
    step_id: "undo",
    workspace_id: "w",
    session_id: "one",
    stood_on: "B",
    stands_on: "A",
    at: "4",
  };
  const { snapshots, sessions } = treeOf(
    [saved("A", "one", "1"), saved("B", "one", "2"), saved("F", "fork", "3", "A")],
    [rollBack],
    [live("one"), live("fork", "A"), live("unsaved", "B"), live("orphan", "deleted")],
  );
  expect(snapshots.map((one) => [one.parent_id, one.is_parent_assumed])).toEqual([
    [null, false],
    ["A", true],
    ["A", false],
  ]);
  expect(sessions.map(({ stands_on }) => stands_on)).toEqual(["A", "F", "B", null]);
});
