import { type App, openApp } from "../../app.ts";
import { Refusal, type RefusalCode } from "../../core/errors.ts";
import { isSessionId } from "../../core/ids.ts";
import { LARGEST_PAGE } from "../../core/paging.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { quote } from "../../core/text.ts";
import type { Result, Returned, Tool } from "../../core/tool.ts";
import type { listed } from "../../features/sessions/shapes.ts";
import { SessionStore } from "../../features/sessions/store.ts";
import { sessionList } from "../../features/sessions/tools.ts";
import { workspaceIdOf } from "../../team/access/directory.ts";
import { asOperator } from "../../team/access/local-person.ts";
import { type JsonOption, printable, table, withProgress } from "./terminal.ts";

export type ListedSession = Returned<typeof listed>["sessions"][number];

/** How the commands for people reach the tools. They open no conversation, and cover every workspace. */
export class ToolClient {
  private constructor(
    private readonly app: App,
    private readonly isCluster: boolean,
  ) {}

  static async open(settings: Settings): Promise<ToolClient> {
    const app = await openApp(settings);
    return new ToolClient(
      { ...app, caller: await asOperator(app.db, app.caller) },
      settings.cluster !== undefined,
    );
  }

  /** A table of things in workspaces, with a column for the workspace where the home has several. */
  table<Row extends { workspace_id: string }>(
    header: string[],
    rows: Row[],
    cells: (row: Row) => string[],
  ): string {
    if (this.app.caller.workspaces.length === 1) return table(header, rows.map(cells));
    return table(
      ["WORKSPACE", ...header],
      rows.map((row) => [this.workspaceNameOf(row.workspace_id) ?? "", ...cells(row)]),
    );
  }

  /** Undefined where the home has only one workspace, which then needs no naming. */
  workspaceNameOf(workspaceId: string): string | undefined {
    const { workspaces } = this.app.caller;
    if (workspaces.length === 1) return undefined;
    return workspaces.find(({ id }) => id === workspaceId)?.name ?? workspaceId;
  }

  async workspaceIdOf(idOrName: string | undefined): Promise<string | undefined> {
    return idOrName && workspaceIdOf(this.app.db, idOrName);
  }

  /** Calls a tool and returns its result. A refusal is thrown. */
  async ask<T = Result>(
    tool: Tool,
    input: Result,
    progress?: (message: string) => void,
    cancelled?: AbortSignal,
  ): Promise<T> {
    const { dispatcher, caller } = this.app;
    const { result, refused } = await dispatcher.dispatch({
      tool,
      arguments: input,
      caller,
      via: "command",
      opensConversation: false,
      progress,
      cancelled,
    });
    if (refused) throw new Refusal(result.code as RefusalCode, String(result.error), String(result.remedy));
    return result as T;
  }

  /** Makes one call, with progress if it takes long, and says what came of it. */
  async perform<T>(
    tool: Tool,
    input: Result,
    options: JsonOption,
    describe: (result: T) => string[],
  ): Promise<T> {
    const result = await withProgress((progress) => this.ask<T>(tool, input, progress));
    console.log(options.json ? JSON.stringify(result) : printable(describe(result).join("\n")));
    return result;
  }

  async allPages<Row>(tool: Tool, input: Result, field: string): Promise<Row[]> {
    const rows: Row[] = [];
    let cursor: unknown;
    do {
      const page = await this.ask(tool, { ...input, page_size: LARGEST_PAGE, cursor });
      rows.push(...(page[field] as Row[]));
      cursor = page.next_cursor;
    } while (cursor);
    return rows;
  }

  sessions(): Promise<ListedSession[]> {
    return this.allPages(sessionList, {}, "sessions");
  }

  /** A cluster has too many sessions to list, so there the database is searched by name. */
  async idsNamed(wanted: string): Promise<string[]> {
    if (this.isCluster) return new SessionStore(this.app.db).idsNamed(wanted);
    return (await this.sessions()).filter(({ name }) => name === wanted).map(({ session_id }) => session_id);
  }

  async projectOf(sessionId: string): Promise<string | null | undefined> {
    return (await this.app.device.readSession(sessionId))?.project;
  }

  /** People may say a session's name where a model would pass its id. */
  async sessionIdOf(idOrName: string): Promise<string> {
    if (isSessionId(idOrName)) return idOrName;
    const named = await this.idsNamed(idOrName);
    if (named.length <= 1) return named[0] ?? idOrName;
    throw new Refusal(
      "conflict",
      `Several sessions are named ${quote(idOrName)}.`,
      `Use an id: ${named.join(", ")}.`,
    );
  }
}
