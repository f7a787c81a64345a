import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Workspace } from "../account.tsx";
import { callPages, type Handoff, isTeam } from "../api.ts";
import { counted, dotted, folderName } from "../format.ts";
import { HINTS } from "../hints.ts";
import { SECOND, useLive } from "../live.ts";
import { More } from "../parts/actions.tsx";
import { Panes } from "../parts/panes.tsx";
import { Badge, Empty, Loaded, When } from "../parts/text.tsx";
import { linesOf, Tree } from "../parts/tree.tsx";
import { linkTo } from "../route.ts";
import { HandoffDetail, titleOf } from "./handoff-detail.tsx";

const idOf = ({ handoff_id }: Handoff) => handoff_id;

export function Handoffs({ route: [chosen] }: { route: string[] }): JSX.Element {
  const [pages, setPages] = useState(1);
  const live = useLive(() => callPages("handoff_list", "handoffs", {}, pages), 3 * SECOND, [pages]);
  const handoffs = live.data?.handoffs ?? [];
  const list = (
    <Loaded live={live}>
      {({ damaged, next_cursor }) => (
        <>
          {damaged.length > 0 && <Empty title="Damaged records" text={damaged.join(" ")} />}
          {handoffs.length + damaged.length === 0 && <Empty title="No handoffs" text={HINTS.noHandoffs} />}
          {[...Map.groupBy(handoffs, ({ workflow_id }) => workflow_id)].map(([id, chain]) => (
            <Workflow key={id} newestFirst={chain} chosen={chosen} />
          ))}
          {next_cursor && <More label="Show older handoffs" onClick={() => setPages(pages + 1)} />}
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
  const lines = linesOf(newestFirst.toReversed(), {
    idOf,
    parentOf: ({ parent_id }) => parent_id,
    carriesOn: ({ is_fork }) => !is_fork,
  });
  // Where the list ends before a workflow's start, it is not known which line is the chain itself.
  const isCut = lines.some(([first]) => first?.item.parent_id);
  const trunk = lines.length === 1 && !isCut ? lines[0] : undefined;
  const count = `${counted(newestFirst.length, "handoff")}${isCut ? ", and older ones" : ""}`;
  return (
    <>
      <h2 class="group">{dotted(folderName(newestFirst[0]?.worktree ?? null), count)}</h2>
      {lines.map((root) => (
        <div key={root[0]?.item.handoff_id} class="workflow">
          <Tree
            line={root}
            idOf={idOf}
            heading={({ is_fork }, parent) =>
              (is_fork || parent) && <p class="meta">{is_fork ? "Fork" : "Branch"}</p>
            }
          >
            {(handoff, line) => (
              <HandoffRow
                handoff={handoff}
                isChosen={handoff.handoff_id === chosen}
                mark={
                  (newestFirst.length > 1 || isCut) &&
                  handoff === line.at(-1)?.item &&
                  (line === trunk ? "newest" : "newest of its branch")
                }
              />
            )}
          </Tree>
        </div>
      ))}
    </>
  );
}

function HandoffRow({
  handoff,
  isChosen,
  mark,
}: {
  handoff: Handoff;
  isChosen: boolean;
  mark: string | false;
}): JSX.Element {
  const { handoff_id, author, claimer } = handoff;
  return (
    <a class="row" href={linkTo("handoffs", handoff_id)} aria-current={isChosen}>
      <span class="line">
        <strong>{titleOf(handoff)}</strong>
        <Workspace id={handoff.workspace_id} />
        <Badge word={handoff.state} />
      </span>
      <span class="line meta">
        <span>
          {mark && <em class="newest">{mark}</em>} {handoff.branch}
        </span>
        <When at={handoff.created_at} />
      </span>
      {isTeam && <span class="meta">{dotted(`By ${author}`, claimer && `claimed by ${claimer}`)}</span>}
    </a>
  );
}
