import type { Picture } from "../src/core/call.ts";
import type { Returned } from "../src/core/tool.ts";
import type { Applied, ApplyPlan, ReviewedChanges } from "../src/device/changes.ts";
import type { Cancelled } from "../src/device/runs.ts";
import type { FilePart } from "../src/device/sessions.ts";
import type * as handoffs from "../src/features/handoffs/shapes.ts";
import type * as notebook from "../src/features/notebooks/page/shapes.ts";
import type * as files from "../src/features/sessions/file-tools.ts";
import type * as sessions from "../src/features/sessions/shapes.ts";
import type * as snapshots from "../src/features/snapshots/shapes.ts";
import type * as watch from "../src/features/watch/rows/shapes.ts";
import type * as fleet from "../src/team/devices/shapes.ts";

/** The tools' own result types, so that a change to one fails the page's type check. */
export interface Results {
  well_update_claude_code_session: Returned<typeof watch.updated>;
  well_delete_claude_code_session: Returned<typeof watch.removed>;
  chat_list: Returned<typeof watch.listedForPerson>;
  chat_read: Returned<typeof watch.readByPerson>;
  chat_items: watch.ItemsPage;
  token_use: Returned<typeof watch.tokensOverTime>;
  session_list: Returned<typeof sessions.listed>;
  session_search: Returned<typeof sessions.listed>;
  session_stakes: Returned<typeof sessions.stakes>;
  snapshot_tree: Returned<typeof snapshots.tree>;
  session_inspect: Returned<typeof sessions.inspected>;
  session_stop: Returned<typeof sessions.stopped>;
  session_snapshot: Returned<typeof snapshots.saved> &
    Omit<Returned<typeof snapshots.restored>, "snapshot_id"> &
    Returned<typeof snapshots.deleted>;
  session_files: Returned<typeof files.listOutput>;
  file_part: FilePart;
  review_changes: ReviewedChanges;
  plan_apply: ApplyPlan;
  apply: Applied;
  discard_plan: object;
  take_back_apply: Applied;
  run_inspect: Returned<typeof sessions.runResult> & { pictures?: Picture[] };
  run_cancel: Cancelled;
  run_cell: Returned<typeof sessions.runResult>;
  notebook_cells: notebook.CellPage;
  notebook_outputs: notebook.CellOutputs;
  notebook_download: notebook.NotebookFile;
  session_variables: notebook.VariablePage;
  frame_rows: { rows: string[][] | null };
  device_list: Returned<typeof fleet.listed>;
  handoff_list: Returned<typeof handoffs.chainedHandoffs>;
  handoff_preview: Returned<typeof handoffs.reviewed>;
}

export type Chat = watch.Row;
export type CodeSession = Results["session_list"]["sessions"][number];
export type Device = fleet.ListedDevice;
export type Handoff = Results["handoff_list"]["handoffs"][number];

export interface Account {
  name: string;
  read_only: boolean;
  workspaces: { workspace_id: string; workspace_name: string }[];
}

export const isTeam = document.documentElement.hasAttribute("data-team");

const TOKEN = "sessionwell-token";
/** How long a request that needs no work may take, before the server counts as frozen. */
export const PATIENCE_MS = 6000;
const LARGEST_PAGE = 200;
const KINDS: Record<number, Failure["kind"]> = { 401: "locked", 403: "locked", 503: "offline" };

export class Failure extends Error {
  constructor(
    readonly kind: "offline" | "locked" | "not_found" | "refused",
    message: string,
    readonly remedy: string,
  ) {
    super(message);
  }
}

export function notAnswering(): Failure {
  const remedy = isTeam ? "This page keeps trying." : "Run `sessionwell open` again.";
  return new Failure(
    "offline",
    "Sessionwell is not answering, so this may be out of date.",
    `${remedy} Your sessions are not affected.`,
  );
}

export function call<Name extends keyof Results>(name: Name, input: object = {}): Promise<Results[Name]> {
  return post(`api/tools/${name}`, input);
}

/** The first `pages` pages of a list, as one result. */
export async function callPages<Name extends keyof Results>(
  name: Name,
  field: keyof Results[Name],
  input: object,
  pages = Number.POSITIVE_INFINITY,
): Promise<Results[Name]> {
  const rows: unknown[] = [];
  for (let [cursor, left]: [unknown, number] = [undefined, pages]; ; left--) {
    const page = await call(name, { page_size: LARGEST_PAGE, ...input, cursor });
    rows.push(...(page[field] as unknown[]));
    cursor = "next_cursor" in page ? page.next_cursor : undefined;
    if (!cursor || left <= 1) return { ...page, [field]: rows };
  }
}

/** Trades the code of a one-time link for a token. One that fails leaves any earlier token in place. */
export async function enter(code: string): Promise<void> {
  const { token } = await post<{ token: string }>("api/enter", { code });
  localStorage.setItem(TOKEN, token);
}

export async function signIn(pasted: string): Promise<void> {
  const token = pasted.trim().replace(/^Bearer +/i, "");
  if (!/^[!-~]{1,8000}$/.test(token))
    throw new Failure("locked", "That is not a token.", "Paste it whole, with nothing around it.");
  await post("api/me", {}, token, AbortSignal.timeout(PATIENCE_MS));
  localStorage.setItem(TOKEN, token);
}

/** What a download posts, since a form can carry no header. */
export function downloadFields(session_id: string, path: string): URLSearchParams {
  return new URLSearchParams({ token: localStorage.getItem(TOKEN) ?? "", session_id, path });
}

export function signOut(): void {
  // What was searched for is not for the next person.
  sessionStorage.clear();
  localStorage.removeItem(TOKEN);
}

export async function whoIsSignedIn(): Promise<Account | null> {
  return localStorage.getItem(TOKEN) === null ? null : post("api/me", {});
}

async function post<T>(
  path: string,
  body: object,
  token = localStorage.getItem(TOKEN),
  signal: AbortSignal | null = null,
): Promise<T> {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const [status, result] = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal })
    .then(async (response) => [response.status, await response.json()])
    .catch(() => {
      throw notAnswering();
    });
  if (status === 200) return result;
  const kind = KINDS[status] ?? (result.code === "not_found" ? "not_found" : "refused");
  throw new Failure(kind, result.error, result.remedy);
}
