import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { CELLS_ON_A_PAGE, type CellPage } from "../../../src/features/notebooks/page/shapes.ts";
import { call } from "../../api.ts";
import { HINTS } from "../../hints.ts";
import { SECOND, useLive, useSettled } from "../../live.ts";
import { Empty, Loaded, Message } from "../../parts/text.tsx";
import { linkTo } from "../../route.ts";
import type { TabProps } from "../tab.ts";
import { CellView } from "./cell.tsx";
import { Cancel, type WayBack, WayBackNotice } from "./cell-actions.tsx";
import { Composer } from "./composer.tsx";
import { Downloads } from "./downloads.tsx";

/** The address holds where the page of cells ends, the search, and a cell to go to. */
export function Notebook({ session, route: [position = "", query = "", sought] }: TabProps): JSX.Element {
  const { session_id } = session;
  const before = /^\d{1,9}$/.test(position) ? Number(position) : undefined;
  const to = (end?: number, text = query, ...cell: string[]) =>
    linkTo("sessions", session_id, "runs", String(end ?? ""), text, ...cell).replace(/\/+$/, "");
  const [wayBack, setWayBack] = useState<WayBack>();
  const searched = useSettled(query);
  const live = useLive(
    async () => ({
      ...(await call("notebook_cells", { session_id, query: searched || undefined, before })),
      searched,
      before,
    }),
    // A search may read the whole history.
    () => (searched ? 10 * SECOND : SECOND),
    [searched, before],
  );
  const page = live.data;
  const isShown = page?.searched === query && page.before === before;
  const show = (cell: string) => document.getElementById(cell)?.scrollIntoView({ block: "center" });
  useEffect(() => {
    if (isShown && sought) show(sought);
    else if (isShown && position) document.querySelector(".notebook")?.scrollIntoView();
  }, [isShown, sought]);
  const cellLink = (runId: string, label: string, end?: number) => (
    <a href={to(end, "", runId)} onClick={() => show(runId)}>
      {label}
    </a>
  );
  const last = page?.cells.at(-1);
  return (
    <div class="notebook">
      <div class="buttons">
        <input
          type="search"
          aria-label="Search the code"
          placeholder="Search the code of all runs"
          maxLength={1000}
          defaultValue={query}
          ref={(box) => void (box && box !== document.activeElement && Object.assign(box, { value: query }))}
          onInput={(event) => location.replace(to(undefined, event.currentTarget.value))}
        />
        {(last || query) && <Downloads session={session} />}
      </div>
      <Loaded live={live}>
        {(page) => (
          <>
            {page.note && (
              <p class="notice warn">
                <Message text={page.note} />
              </p>
            )}
            <Pager page={page} isSearch={Boolean(page.searched)} before={before} to={to}>
              {last &&
                page.cells.length > 3 &&
                page.is_latest &&
                !query &&
                cellLink(last.run_id, "Go to the end ↓")}
            </Pager>
            {page.cells.map((cell) => (
              <CellView
                key={cell.run_id}
                session={session}
                cell={cell}
                isBusy={Boolean(page.running)}
                onUndone={setWayBack}
              >
                {page.searched &&
                  cellLink(cell.run_id, "Show in its place", cell.place + CELLS_ON_A_PAGE / 2)}
              </CellView>
            ))}
            {page.cells.length === 0 &&
              (page.searched ? (
                <Empty title="No run has that in its code" text="Try fewer letters." />
              ) : (
                page.is_latest && <Empty title="Nothing has run yet" text={HINTS.noRuns} />
              ))}
            {!page.is_latest && (
              <Pager page={page} isSearch={Boolean(page.searched)} before={before} to={to} />
            )}
            {page.is_latest && !page.searched && <Composer session={session} />}
            <div class="standing">
              {wayBack && (
                <WayBackNotice session={session} wayBack={wayBack} onDone={() => setWayBack(undefined)} />
              )}
              {page.running && (
                <div class="card buttons">
                  <span>
                    {cellLink(page.running.run_id, `Run ${page.running.number}`)} is running
                    {page.queued > 0 && `, and ${page.queued} ${page.queued === 1 ? "is" : "are"} queued`}.
                  </span>
                  <Cancel
                    key={page.running.run_id}
                    runId={page.running.run_id}
                    label={`Cancel run ${page.running.number}`}
                  />
                </div>
              )}
            </div>
          </>
        )}
      </Loaded>
    </div>
  );
}

interface PagerProps {
  page: CellPage;
  isSearch: boolean;
  before: number | undefined;
  to(end?: number): string;
  children?: JSX.Element | false | undefined;
}

function Pager({
  page: { earlier, is_latest },
  isSearch,
  before = 0,
  to,
  children,
}: PagerProps): JSX.Element | null {
  if (earlier === undefined && is_latest && !children) return null;
  return (
    <nav class="buttons pager" aria-label="Pages of runs">
      {earlier !== undefined && !isSearch && <a href={to(CELLS_ON_A_PAGE)}>« First</a>}
      {earlier !== undefined && <a href={to(earlier)}>‹ Earlier</a>}
      {!is_latest && !isSearch && <a href={to(before + CELLS_ON_A_PAGE)}>Later ›</a>}
      {!is_latest && <a href={to()}>Latest »</a>}
      {children}
    </nav>
  );
}
