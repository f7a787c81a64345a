import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { ApplyPlan } from "../../../src/device/changes.ts";
import { type CodeSession, call } from "../../api.ts";
import { counted, sessionName } from "../../format.ts";
import { SECOND, useLive } from "../../live.ts";
import { Action, Copyable } from "../../parts/actions.tsx";
import { Badge, Empty, Loaded, Warning, When } from "../../parts/text.tsx";
import { goTo } from "../../route.ts";
import type { TabProps } from "../tab.ts";
import { Comparison } from "./comparison.tsx";
import { ChangedFile, FewAtATime, LeftOut, Lines, Tally } from "./diff.tsx";
import { Plan } from "./plan.tsx";
import { type Review, readReview } from "./sections.ts";

export function Changes({ session, sessions, route: [otherId] }: TabProps): JSX.Element {
  const { session_id, project } = session;
  if (!project)
    return <Empty title="No project" text="This session has no project. Files has what it wrote." />;
  const others = sessions.filter((one) => one.project === project && one.session_id !== session_id);
  const other = others.find((one) => one.session_id === otherId);
  const choose = (id: string) => goTo("sessions", session_id, "changes", ...(id ? [id] : []));
  return (
    <>
      {others.length > 0 && (
        <label class="buttons meta">
          Compare with
          <select value={other?.session_id ?? ""} onChange={(event) => choose(event.currentTarget.value)}>
            <option value="">the project</option>
            {others.map((one) => (
              <option key={one.session_id} value={one.session_id}>
                {sessionName(one)}
              </option>
            ))}
          </select>
        </label>
      )}
      {otherId && !other && <p class="notice warn">The session to compare with is not there any more.</p>}
      {other ? (
        <Comparison key={session_id + other.session_id} pair={[session, other]} />
      ) : (
        <OwnChanges key={session_id} session={session} />
      )}
    </>
  );
}

function OwnChanges({ session: { session_id, state, last_used_at } }: { session: CodeSession }): JSX.Element {
  const [pages, setPages] = useState(1);
  const [plan, setPlan] = useState<ApplyPlan>();
  const [unticked, setUnticked] = useState<string[]>([]);
  const everyMs = state === "hibernated" ? Number.POSITIVE_INFINITY : 5 * SECOND;
  const live = useLive(() => readReview(session_id, pages), everyMs, [pages, state, last_used_at]);
  async function planFor(paths: string[]): Promise<string> {
    setPlan(await call("plan_apply", { session_id, paths }));
    return "";
  }
  const toggle = (path: string) =>
    setUnticked(unticked.includes(path) ? unticked.filter((one) => one !== path) : [...unticked, path]);
  if (plan)
    return <Plan key={plan.apply_id} plan={plan} planFor={planFor} close={() => setPlan(undefined)} />;
  return (
    <Loaded live={live}>
      {(review) => {
        const { changes, change_count, sections, can_apply, next_cursor } = review;
        const ticked = changes.map(({ path }) => path).filter((path) => !unticked.includes(path));
        const isAll = ticked.length === changes.length;
        const loaded = changes.filter(({ path }) => sections.has(path));
        return (
          <>
            <Warning text={review.note} />
            <Applies applies={review.applies} />
            {change_count === 0 ? (
              <Empty title="No changes" text="What code changes in the project's files appears here." />
            ) : (
              <div class="buttons file-bar">
                <span class="meta">
                  {counted(change_count, "change")}, not in the project yet.
                  {!can_apply &&
                    " This server never writes a project: ask your agent to apply them to your checkout."}
                </span>
                {can_apply && ticked.length > 0 && (
                  <Action
                    label={isAll ? "Apply…" : `Apply ${ticked.length.toLocaleString()}…`}
                    tone="primary"
                    act={() => planFor(isAll ? [] : ticked)}
                  />
                )}
              </div>
            )}
            {review.has_commits && (
              <p class="notice">Its commits and branches are not carried, only files.</p>
            )}
            <LeftOut {...review} />
            <FewAtATime files={loaded} readOn={next_cursor ? () => setPages(pages + 1) : undefined}>
              {({ path, kind }) => {
                const lines = sections.get(path) ?? [];
                const mayBeCut = next_cursor && path === loaded.at(-1)?.path;
                const facts = (
                  <>
                    <Badge word={kind} /> {!mayBeCut && <Tally lines={lines} />}
                  </>
                );
                const tick = can_apply && (
                  <input
                    type="checkbox"
                    aria-label={`Apply ${path}`}
                    checked={!unticked.includes(path)}
                    onChange={() => toggle(path)}
                  />
                );
                return (
                  <ChangedFile key={path} path={path} facts={facts} control={tick}>
                    <Lines lines={lines} />
                  </ChangedFile>
                );
              }}
            </FewAtATime>
          </>
        );
      }}
    </Loaded>
  );
}

function Applies({ applies }: Pick<Review, "applies">): JSX.Element | null {
  async function takeBack(apply_id: string): Promise<string> {
    const { changes, note = "" } = await call("take_back_apply", { apply_id });
    return `Took back ${counted(changes.length, "change")}. ${note}`.trim();
  }
  if (applies.length === 0) return null;
  return (
    <ul class="lines folder" aria-label="Applies">
      {applies.map(({ apply_id, at, changes }) => (
        <li key={apply_id}>
          <span>
            Applied {counted(changes.length, "change")} <When at={at} /> <code class="quiet">{apply_id}</code>
          </span>
          <Action
            label="Take back"
            question="Put these files back as they were?"
            act={() => takeBack(apply_id)}
          >
            <pre>{changes.map(({ path }) => path).join("\n")}</pre>
            <p>
              The session keeps the changes as its own. This command does the same, also once it is stopped:
            </p>
            <Copyable text={`sessionwell apply --undo ${apply_id}`} what="command" />
          </Action>
        </li>
      ))}
    </ul>
  );
}
