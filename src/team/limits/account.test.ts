import { expect, test } from "vitest";
import { Account } from "./account.ts";

test("a session that another front end was still starting when it was measured counts once it is up", async () => {
  let isLive = false;
  const device = {
    sessionUse: async () => ({ isLive, memoryBytes: 0, diskBytes: 0, cpuSeconds: 0 }),
    setShare: async () => {},
    snapshots: { storedBytes: async () => 0 },
  };
  const store = {
    isCluster: true,
    placedOf: async () => [{ session_id: "theirs", last_used_at: "then", created_at: "then", disk_bytes: 0 }],
    hibernatedBytes: async () => 0,
    snapshotsOf: async () => [],
  };
  const account = new Account("ann", { sessions: 1, memoryMb: 100, diskMb: 100 }, device, store, () => {});
  await account.opened();
  isLive = true;
  await expect(account.admit("ours", { wakes: true }, async () => {})).rejects.toThrow("1 live session");
});
