import { type Call, confinedTo } from "../../core/call.ts";
import type { Device } from "../../device/device.ts";
import type { Sessions } from "./sessions.ts";
import type { SessionRow } from "./store.ts";

/**
 * The runs that `holderId` has undo points for, oldest first. A fork may use its ancestors' points, but an imported
 * history can name any session, so only a relative in the same workspace counts.
 */
export async function undoPointsOf(
  device: Device,
  sessions: Sessions,
  call: Call,
  { session_id, workspace_id }: SessionRow,
  holderId: string,
  wakes: boolean,
): Promise<string[]> {
  if (holderId === session_id) return (await device.undoableRuns(holderId, true)) ?? [];
  if (!(await sessions.exists(confinedTo(call, workspace_id), holderId))) return [];
  const [own, holder] = await Promise.all(
    [session_id, holderId].map((id) => device.readSession(id).catch(() => undefined)),
  );
  return (own && own.family === holder?.family && (await device.undoableRuns(holderId, wakes))) || [];
}
