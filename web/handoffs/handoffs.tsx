import type { JSX } from "preact";
import { Workspace } from "../account.tsx";
import { call, type Handoff } from "../api.ts";
import { counted, dotted, folderName } from "../format.ts";
import { HINTS } from "../hints.ts";
import { SECOND, useLive } from "../live.ts";
import { Panes } from "../parts/panes.tsx";
import { Badge, Empty, Loaded, When } from "../parts/text.tsx";
import { linkTo } from "../route.ts";
import { HandoffDetail } from "./handoff-detail.tsx";

export function Handoffs({ route: [chosen] }: { route: string[] }): JSX.Element {
  const live = useLive(() => call("handoff_list"), 3 * SECOND);
  const handoffs = live.data?.handoffs ?? [];
  const list = (
    <Loaded live={live}>
      {({ damaged = [] }) => (
        <>
          {damaged.length > 0 && <Empty title="Damaged records" text={damaged.join(" ")} />}
          {handoffs.length + damaged.length === 0 && <Empty title="No handoffs" text={HINTS.noHandoffs} />}
          {[...Map.groupBy(handoffs, ({ workflow_id }) => workflow_id)].map(([id, chain]) => (
            <Workflow key={id} newestFirst={chain} chosen={chosen} />
          ))}
        </>
      )}
    </Loaded>
  );
  return (
    <Panes view="handoffs" title="Handoffs" chosen={chosen} list={list}>
      {chosen ? (
        <HandoffDetail key={chosen} id={chosen} handoffs={handoffs} />
      ) : (
        handoffs.length > 0 && (
          <div class="wide-only">
            <Empty
              title="Choose a handoff"
              text="You will see its rules, what the server observed, and what has changed since."
            />
          </div>
        )
      )}
    </Panes>
  );
}

function Workflow({
  newestFirst,
  chosen,
}: {
  newestFirst: Handoff[];
  chosen: string | undefined;
}): JSX.Element {
  return (
    <>
      <h2 class="group">
        {dotted(folderName(newestFirst[0]?.worktree ?? null), counted(newestFirst.length, "handoff"))}
      </h2>
      <ol class="chain workflow">
        {newestFirst.toReversed().map((handoff) => (
          <li key={handoff.handoff_id}>
            <a
              class="row"
              href={linkTo("handoffs", handoff.handoff_id)}
              aria-current={handoff.handoff_id === chosen}
            >
              <span class="line">
                <strong>{handoff.summary_title ?? handoff.handoff_id}</strong>
                <Workspace id={handoff.workspace_id} />
                <Badge word={handoff.state} />
              </span>
              <span class="line meta">
                <span>{handoff.branch}</span>
                <When at={handoff.created_at} />
              </span>
            </a>
          </li>
        ))}
      </ol>
    </>
  );
}
