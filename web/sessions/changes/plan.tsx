import type { JSX } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import { type ApplyPlan, KEPT_DAYS } from "../../../src/device/changes.ts";
import { call } from "../../api.ts";
import { counted } from "../../format.ts";
import { Action } from "../../parts/actions.tsx";
import { Badge } from "../../parts/text.tsx";
import { ChangedFile, FewAtATime, LeftOut, Lines, Tally } from "./diff.tsx";
import { sectionsOf } from "./sections.ts";

interface Props {
  plan: ApplyPlan;
  /** Plans again, for these paths only. */
  planFor(paths: string[]): Promise<string>;
  close(): void;
}

/** The server has stored this plan, and writes it or nothing. So this view never refreshes. */
export function Plan({ plan, planFor, close }: Props): JSX.Element {
  const { session_id, apply_id, project, changes, conflicts, already_applied } = plan;
  const sections = useMemo(() => sectionsOf(plan.diff), [plan]);
  const heading = useRef<HTMLHeadingElement>(null);
  const isSent = useRef(false);
  useEffect(() => {
    heading.current?.focus();
    // A plan that cannot be discarded expires.
    return () => void (apply_id && !isSent.current && call("discard_plan", { apply_id }).catch(() => {}));
  }, []);
  async function write(): Promise<string> {
    isSent.current = true;
    const applied = await call("apply", { session_id, apply_id }).finally(close);
    return `Applied ${counted(applied.changes.length, "change")}. ${applied.note ?? ""}`.trim();
  }
  return (
    <>
      <section class="card plan">
        <h3 ref={heading} tabIndex={-1}>
          {apply_id
            ? `Write ${counted(changes.length, "change")} to ${project}?`
            : conflicts.length > 0
              ? `${counted(conflicts.length, "conflict")}, so nothing was changed`
              : "There is nothing to apply"}
        </h3>
        {apply_id && <p>Exactly what is below will be written. You can take it back for {KEPT_DAYS} days.</p>}
        {conflicts.length > 0 && (
          <ul class="notice bad" aria-label="Conflicts">
            {conflicts.map(({ path, reason }) => (
              <li key={path}>
                <code>{path}</code>: {reason}.
              </li>
            ))}
          </ul>
        )}
        {conflicts.length > 0 && (
          <p>Ask your agent to make its change again on the project's present file.</p>
        )}
        {plan.note && <p class="notice">{plan.note}</p>}
        {already_applied.length > 0 && (
          <p>The project already has {counted(already_applied.length, "change")}.</p>
        )}
        <div class="buttons">
          {apply_id && <Action label="Write to the project" tone="primary" act={write} />}
          {conflicts.length > 0 && changes.length > 0 && (
            <Action label={"Review the other files"} act={() => planFor(changes.map(({ path }) => path))} />
          )}
          <button type="button" onClick={close}>
            {apply_id ? "Not now" : "Back"}
          </button>
        </div>
      </section>
      <LeftOut {...plan} />
      {apply_id && (
        <FewAtATime files={changes}>
          {({ path, kind, merged }) => {
            const lines = sections.get(path) ?? [];
            const facts = (
              <>
                <Badge word={kind} /> {merged && <Badge word="merged with your edits" />}{" "}
                <Tally lines={lines} />
              </>
            );
            return (
              <ChangedFile key={path} path={path} facts={facts}>
                <Lines lines={lines} />
              </ChangedFile>
            );
          }}
        </FewAtATime>
      )}
    </>
  );
}
