import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Workspace } from "../account.tsx";
import { type CodeSession, call, callPages } from "../api.ts";
import { dotted, folderName, sessionName } from "../format.ts";
import { HINTS } from "../hints.ts";
import { SECOND, useLive, useSettled } from "../live.ts";
import { More } from "../parts/actions.tsx";
import { Heading, Panes } from "../parts/panes.tsx";
import { Badge, Empty, Loaded, When } from "../parts/text.tsx";
import { linkTo } from "../route.ts";
import { SessionDetail } from "./session-detail.tsx";
import { SnapshotTree } from "./snapshot-tree.tsx";

const ALL_SNAPSHOTS = "snapshots";
const SEARCH = "sessionwell-session-search";

export function Sessions({ route: [chosen, ...route] }: { route: string[] }): JSX.Element {
  const [typed, setTyped] = useState(sessionStorage.getItem(SEARCH) ?? "");
  const query = useSettled(typed.trim());
  useEffect(() => sessionStorage.setItem(SEARCH, query), [query]);
  const [pages, setPages] = useState(1);
  const live = useLive(() => load(query, pages, chosen), 2 * SECOND, [query, pages, chosen]);
  const sessions = live.data?.known ?? [];
  const session = sessions.find(({ session_id }) => session_id === chosen);
  const list = (
    <>
      <input
        type="search"
        aria-label="Search the sessions"
        placeholder="Search names, projects, languages, ids"
        value={typed}
        onInput={(event) => setTyped(event.currentTarget.value)}
      />
      <Loaded live={live}>
        {({ listed, query: answered }) => (
          <>
            {listed.sessions.length === 0 &&
              (answered ? (
                <Empty
                  title="No session matches"
                  text="Try fewer words. A stopped session's snapshots are under All snapshots."
                />
              ) : (
                <Empty title="No code sessions" text={HINTS.noSessions} />
              ))}
            {listed.sessions.map((one) => (
              <SessionRow key={one.session_id} session={one} isChosen={one.session_id === chosen} />
            ))}
            {listed.next_cursor && <More onClick={() => setPages(pages + 1)} />}
            <a class="more" href={linkTo("sessions", ALL_SNAPSHOTS)}>
              All snapshots
            </a>
          </>
        )}
      </Loaded>
    </>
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
          <SnapshotTree />
        </>
      ) : chosen ? (
        live.data?.chosen === chosen && (
          <Empty
            title="This session is not here"
            text="It may have been stopped. Choose another from the list."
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

/** `known` also has the chosen session, which may be old, and the latest that a search leaves out. */
async function load(query: string, pages: number, chosen: string | undefined) {
  const [listed, latest] = await Promise.all([
    callPages("session_search", "sessions", { query }, pages),
    query ? callPages("session_search", "sessions", {}, 1) : undefined,
  ]);
  const known = new Map(
    [...(latest?.sessions ?? []), ...listed.sessions].map((one) => [one.session_id, one]),
  );
  const isSought = chosen && chosen !== ALL_SNAPSHOTS && !known.has(chosen);
  const sought = isSought ? (await call("session_search", { query: chosen })).sessions : [];
  return {
    query,
    chosen,
    listed,
    known: [...known.values(), ...sought.filter((one) => one.session_id === chosen)],
  };
}

function SessionRow({ session, isChosen }: { session: CodeSession; isChosen: boolean }): JSX.Element {
  return (
    <a class="row" href={linkTo("sessions", session.session_id)} aria-current={isChosen}>
      <span class="line">
        <strong>{sessionName(session)}</strong>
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
