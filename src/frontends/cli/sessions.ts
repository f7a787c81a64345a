import { isSessionId } from "../../core/ids.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { ago, counted } from "../../core/text.ts";
import { sessionStop } from "../../features/sessions/tools.ts";
import { EXIT, type JsonOption, printable } from "./terminal.ts";
import { type ListedSession, ToolClient } from "./tool-client.ts";

export async function ls(settings: Settings, options: JsonOption): Promise<void> {
  const client = await ToolClient.open(settings);
  const sessions = await client.sessions();
  const cells = (session: ListedSession) => [
    session.session_id,
    session.name ?? "",
    session.language,
    session.state,
    ...(settings.cluster ? [session.device ?? ""] : []),
    ago(session.last_used_at),
    session.project ?? "",
  ];
  if (options.json) console.log(JSON.stringify({ ok: true, sessions }));
  else if (sessions.length === 0) console.log("No sessions. Start one with: sessionwell call session_start");
  else
    console.log(
      client.table(
        [
          "SESSION",
          "NAME",
          "LANGUAGE",
          "STATE",
          ...(settings.cluster ? ["DEVICE"] : []),
          "LAST USED",
          "PROJECT",
        ],
        sessions,
        cells,
      ),
    );
}

export async function stop(
  settings: Settings,
  names: string[],
  options: JsonOption & { keepSnapshots?: boolean },
): Promise<void> {
  const client = await ToolClient.open(settings);
  // Every name is settled before anything is deleted.
  for (const sessionId of await Promise.all(names.map((name) => client.sessionIdOf(name)))) {
    const result = await client.ask(sessionStop, {
      session_id: sessionId,
      keep_snapshots: options.keepSnapshots,
    });
    const said = result.deleted ? `Stopped ${sessionId}.` : `There is no session ${printable(sessionId)}.`;
    const snapshots = result.snapshots_deleted
      ? ` Deleted ${counted(Number(result.snapshots_deleted), "snapshot")}.`
      : "";
    const kept = result.note ? ` ${printable(String(result.note))}` : "";
    console.log(options.json ? JSON.stringify(result) : said + snapshots + kept);
    // Stopping an id twice is harmless, but a name that matches nothing may be a slip.
    if (!isSessionId(sessionId)) process.exitCode = EXIT.failure;
  }
}
