/** Prints each named session's count of private changes. The hook starts this, so that its own bundle stays small. */
import { join } from "node:path";
import { ValueMask } from "./infra/masking/value-mask.ts";
import { countChanges } from "./runtime/changes/review.ts";
import { SessionFolder } from "./runtime/files/session-folder.ts";

const [home = "", ...sessionIds] = process.argv.slice(2);

async function countOf(sessionId: string): Promise<number> {
  const folder = new SessionFolder(join(home, "sessions", sessionId));
  const record = folder.readRecord();
  return record?.hasView && record.project ? countChanges({ folder, record, mask: new ValueMask() }) : 0;
}

for (const sessionId of sessionIds)
  countOf(sessionId).then(
    (count) => console.log(`${sessionId} ${count}`),
    () => {},
  );
