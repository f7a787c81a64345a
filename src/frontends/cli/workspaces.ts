import { openApp } from "../../app.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { Directory } from "../../team/access/directory.ts";
import { type JsonOption, printResult, table } from "./terminal.ts";

async function directoryOf(settings: Settings): Promise<Directory> {
  return new Directory((await openApp(settings)).db);
}

export async function create(
  settings: Settings,
  name: string,
  options: JsonOption & { parent?: string },
): Promise<void> {
  const workspace = await (await directoryOf(settings)).createWorkspace(name, options.parent);
  const id = workspace.workspace_id;
  printResult(
    options,
    workspace,
    `Made ${id}. Let a person in with: sessionwell token create --user NAME --workspace ${id}`,
  );
}

export async function list(settings: Settings, options: JsonOption): Promise<void> {
  const workspaces = await (await directoryOf(settings)).workspaces();
  const rows = workspaces.map((one) => [
    one.workspace_id,
    one.name,
    one.parent_id ?? "",
    one.members.join(", "),
  ]);
  printResult(options, { workspaces }, table(["WORKSPACE", "NAME", "UNDER", "MEMBERS"], rows));
}

export async function add(
  settings: Settings,
  workspace: string,
  options: JsonOption & { user: string },
): Promise<void> {
  const { user } = options;
  const workspace_id = await (await directoryOf(settings)).addMember(workspace, user);
  printResult(
    options,
    { workspace_id, user },
    `${user} is a member of ${workspace_id}. Existing tokens do not gain it.`,
  );
}

export async function revoke(
  settings: Settings,
  workspace: string,
  options: JsonOption & { user?: string },
): Promise<void> {
  const { workspaceId, users } = await (await directoryOf(settings)).removeMembers(workspace, options.user);
  printResult(
    options,
    { workspace_id: workspaceId, users },
    users.length === 0
      ? `${workspaceId} has no members.`
      : `Took ${workspaceId} from ${users.join(", ")}. Nothing in it was deleted.`,
  );
}
