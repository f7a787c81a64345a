import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Workspace } from "../account.tsx";
import { type CodeSession, callPages } from "../api.ts";
import { dotted, folderName } from "../format.ts";
import { HINTS } from "../hints.ts";
import { SECOND, useLive } from "../live.ts";
import { More } from "../parts/actions.tsx";
import { Heading, Panes } from "../parts/panes.tsx";
import { Badge, Empty, Loaded, When } from "../parts/text.tsx";
import { linkTo } from "../route.ts";
import { SessionDetail } from "./session-detail.tsx";
import { SnapshotTree } from "./snapshot-tree.tsx";

const ALL_SNAPSHOTS = "snapshots";
const MOST_PAGES_SOUGHT = 10;

export function Sessions({ route: [chosen, ...route] }: { route: string[] }): JSX.Element {
  const [pages, setPages] = useState(1);
  const live = useLive(() => callPages("session_list", "sessions", {}, pages), 2 * SECOND, [pages]);
  const sessions = live.data?.sessions ?? [];
  const session = sessions.find(({ session_id }) => session_id === chosen);
  const hasMore = Boolean(live.data?.next_cursor);
  // A link may name an old session.
  const isSought =
    hasMore && !session && chosen !== undefined && chosen !== ALL_SNAPSHOTS && pages < MOST_PAGES_SOUGHT;
  useEffect(() => void (isSought && setPages(MOST_PAGES_SOUGHT)), [isSought]);
  const list = (
    <Loaded live={live}>
      {() => (
        <>
          {sessions.length === 0 && <Empty title="No code sessions" text={HINTS.noSessions} />}
          {sessions.map((one) => (
            <SessionRow key={one.session_id} session={one} isChosen={one === session} />
          ))}
          {hasMore && <More onClick={() => setPages(pages + 1)} />}
          <a class="more" href={linkTo("sessions", ALL_SNAPSHOTS)}>
            All snapshots
          </a>
        </>
      )}
    </Loaded>
  );
  return (
    <Panes view="sessions" title="Code sessions" chosen={chosen} list={list}>
      {session ? (
        <SessionDetail key={chosen} session={session} sessions={sessions} route={route} />
      ) : chosen === ALL_SNAPSHOTS ? (
        <>
          <Heading title="All snapshots">
            Also those that were imported, or kept when their session stopped.
          </Heading>
          <SnapshotTree sessions={sessions} />
        </>
      ) : chosen ? (
        live.data &&
        !isSought && (
          <Empty
            title="This session is not here"
            text={`It may have been stopped${hasMore ? ", or be further down" : ""}. Choose another from the list.`}
          />
        )
      ) : (
        sessions.length > 0 && (
          <div class="wide-only">
            <Empty title="Choose a session" text="You will see its runs, variables, files and snapshots." />
          </div>
        )
      )}
    </Panes>
  );
}

function SessionRow({ session, isChosen }: { session: CodeSession; isChosen: boolean }): JSX.Element {
  return (
    <a class="row" href={linkTo("sessions", session.session_id)} aria-current={isChosen}>
      <span class="line">
        <strong>{session.name ?? session.session_id}</strong>
        <Workspace id={session.workspace_id} />
        <Badge word={session.state} />
      </span>
      <span class="line meta">
        <span>
          {dotted(
            session.language,
            session.device,
            folderName(session.project),
            session.forked_from && "fork",
          )}
        </span>
        <When at={session.last_used_at} />
      </span>
    </a>
  );
}
