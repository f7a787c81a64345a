import type { Caller } from "../core/call.ts";
import { shorten } from "../core/text.ts";
import type { Database } from "../db/schema.ts";

const LONGEST_NAME = 80;

/** The clients that have connected to a workspace, and whether anyone has been told of each. */
export class Newcomers {
  private readonly noted = new Set<string>();

  constructor(private readonly db: Database) {}

  async note(caller: Caller, clientName: string | undefined): Promise<void> {
    const name = tidy(clientName);
    const { id: workspace_id } = caller.workspaces[0];
    if (!name || this.noted.has(`${workspace_id} ${name}`)) return;
    await this.db
      .insertInto("connections")
      .values({ workspace_id, name, connected_at: new Date().toISOString(), told: 0 })
      .onConflict((clash) => clash.doNothing())
      .execute();
    this.noted.add(`${workspace_id} ${name}`);
  }

  /** One statement both reads and marks them, so that of several servers only one gets each. */
  async take(workspaceIds: string[], ownClient: string | undefined): Promise<{ name: string }[]> {
    const rows = await this.db
      .updateTable("connections")
      .set({ told: 1 })
      .where("workspace_id", "in", workspaceIds)
      .where("told", "=", 0)
      .where("name", "<>", tidy(ownClient))
      .returning(["name", "connected_at"])
      .execute();
    return rows.sort((a, b) => a.connected_at.localeCompare(b.connected_at)).map(({ name }) => ({ name }));
  }
}

/** A client chooses its own name, and a model will repeat it. */
function tidy(name: string | undefined): string {
  return shorten(
    (name ?? "")
      .toWellFormed()
      .replaceAll(/[\s\p{Cc}]+/gu, " ")
      .trim(),
    LONGEST_NAME,
  );
}
