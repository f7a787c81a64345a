import type { JSX } from "preact";
import { Workspace } from "../account.tsx";
import { type CodeSession, call } from "../api.ts";
import { dotted, formatBytes, MB, sessionName } from "../format.ts";
import { SECOND, useLive } from "../live.ts";
import { Heading } from "../parts/panes.tsx";
import { Badge, Facts, When } from "../parts/text.tsx";
import { linkTo } from "../route.ts";
import { Changes } from "./changes/changes.tsx";
import { Files } from "./files/files.tsx";
import { Notebook } from "./notebook/notebook.tsx";
import { SessionActions } from "./session-actions.tsx";
import { Snapshots } from "./snapshot-tree.tsx";
import type { TabProps } from "./tab.ts";
import { Variables } from "./variables.tsx";

/** By the name that each has in an address. */
const TABS = new Map<string, { label: string; View(props: TabProps): JSX.Element }>([
  ["runs", { label: "Notebook", View: Notebook }],
  ["variables", { label: "Variables", View: Variables }],
  ["changes", { label: "Changes", View: Changes }],
  ["files", { label: "Files", View: Files }],
  ["snapshots", { label: "Snapshots", View: Snapshots }],
]);
// Each refresh measures the session's disk, and a hibernated session changes only by waking.
const EVERY_MS = { busy: 2 * SECOND, idle: 3 * SECOND, hibernated: Number.POSITIVE_INFINITY };

interface Props {
  session: CodeSession;
  sessions: CodeSession[];
  route: string[];
}

export function SessionDetail({ session, sessions, route: [tab = "runs", ...route] }: Props): JSX.Element {
  const { session_id, state } = session;
  const live = useLive(() => call("session_inspect", { session_id, full: true }), EVERY_MS[state], [
    state,
    session.last_used_at,
  ]);
  const { data } = live;
  const Tab = TABS.get(tab)?.View ?? Notebook;
  return (
    <>
      <Heading title={sessionName(session)} actions={<SessionActions session={session} />}>
        <Badge word={state} />
        <Workspace id={session.workspace_id} />
        {dotted(session.language, session.project)}
      </Heading>
      <Facts
        of={{
          Memory: data && (data.memory_mb === null ? "not measured" : formatBytes(data.memory_mb * MB)),
          Disk: data && formatBytes(data.disk_mb * MB),
          Checkpoint: data && (data.checkpoint_at ? <When at={data.checkpoint_at} /> : "none yet"),
          Id: <code>{session_id}</code>,
        }}
      />
      <nav class="tabs under" aria-label="Parts of the session">
        {[...TABS].map(([name, { label }]) => (
          <a
            key={name}
            href={linkTo("sessions", session_id, name)}
            aria-current={name === tab ? "page" : undefined}
          >
            {label}
          </a>
        ))}
      </nav>
      <Tab session={session} sessions={sessions} details={live} route={route} />
    </>
  );
}
