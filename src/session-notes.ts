/**
 * Prints what each named session holds now, as lines of `SessionNote`. The hook starts this, so that its own bundle
 * stays small. Each fact is printed as soon as it is known, since the hook does not wait long.
 */
import { join } from "node:path";
import type { SessionNote } from "./features/conversations/hook-files.ts";
import { ValueMask } from "./infra/masking/value-mask.ts";
import { countChanges } from "./runtime/changes/review.ts";
import { SessionFolder } from "./runtime/files/session-folder.ts";
import { askIfAlive } from "./runtime/link/supervisors.ts";
import { savedVariablesIn } from "./runtime/supervisor/checkpoints.ts";

const ANSWER_MS = 2500;

const [home = "", ...sessionIds] = process.argv.slice(2);

function print(note: SessionNote): void {
  console.log(JSON.stringify(note));
}

async function printChanges(id: string, folder: SessionFolder): Promise<void> {
  const record = folder.readRecord();
  const hasView = record?.hasView && record.project;
  print({ id, changes: hasView ? await countChanges({ folder, record, mask: new ValueMask() }) : 0 });
}

/** A live session knows better than its last checkpoint. A hibernated one is not woken. */
async function printVariables(id: string, folder: SessionFolder): Promise<void> {
  print({ id, variables: savedVariablesIn(folder) });
  const live = await askIfAlive(folder, "outline", ANSWER_MS, false);
  if (live && live !== "silent") print({ id, variables: live.variables });
}

for (const work of [printVariables, printChanges])
  for (const id of sessionIds) work(id, new SessionFolder(join(home, "sessions", id))).catch(() => {});
