import type { JSX } from "preact";
import { Workspace } from "../account.tsx";
import { call, type Handoff, type Results } from "../api.ts";
import { dotted } from "../format.ts";
import { SECOND, useLive } from "../live.ts";
import { Copyable } from "../parts/actions.tsx";
import { Heading } from "../parts/panes.tsx";
import { Badge, Facts, Listing, Loaded, When } from "../parts/text.tsx";
import { linkTo } from "../route.ts";

type Preview = Results["handoff_preview"];

export function HandoffDetail({ id, handoffs }: { id: string; handoffs: Handoff[] }): JSX.Element {
  // The preview is refreshed slowly, since each one runs git.
  const live = useLive(() => call("handoff_preview", { handoff_id: id }), 10 * SECOND);
  return (
    <Loaded live={live}>
      {(handoff) => {
        const listed = handoffs.find(({ handoff_id }) => handoff_id === handoff.handoff_id);
        return (
          <>
            <Heading title={handoff.summary_title ?? handoff.handoff_id}>
              {listed && <Badge word={listed.state} />}
              <Workspace id={handoff.workspace_id} />
              <span>
                Written by the {handoff.written_by} <When at={handoff.created_at} />
              </span>
            </Heading>
            {handoff.handoff_id !== id && (
              <p class="notice">That handoff was revised, and this is the revision.</p>
            )}
            {listed && <Copyable text={listed.resume_phrase} what="resume phrase" />}
            <Listing title="Changed since" items={handoff.drift}>
              {({ kind, detail }) => (
                <>
                  <span>{detail}</span>
                  <span class="badge warn">{kind.replaceAll("_", " ")}</span>
                </>
              )}
            </Listing>
            {handoff.drift.length === 0 && (
              <p class="notice good">Nothing that was checked has changed since.</p>
            )}
            <Listing title="Standing rules" items={handoff.rules}>
              {(rule) => <span class="said">{rule}</span>}
            </Listing>
            <Listing title="Still waiting for your answer" items={handoff.awaiting_user}>
              {(question) => <span class="said">{question}</span>}
            </Listing>
            <Listing title="Where the prompt may be wrong" items={handoff.warnings}>
              {(warning) => <span>{warning}</span>}
            </Listing>
            <Observed observed={handoff.observed} />
            <Listing title="Not checked" items={handoff.not_checked}>
              {(what) => <span>{what}</span>}
            </Listing>
            <section>
              <h3>Prompt</h3>
              <p class="card said">{handoff.handoff_prompt}</p>
            </section>
          </>
        );
      }}
    </Loaded>
  );
}

function Observed({ observed }: { observed: Preview["observed"] }): JSX.Element {
  return (
    <>
      <section>
        <h3>What the server observed</h3>
        <Facts
          of={{
            Worktree: observed.worktree,
            Branch: observed.branch,
            Commit: observed.commit && <code>{observed.commit.slice(0, 10)}</code>,
            "In progress": observed.operation,
            "Unpushed commits": observed.unpushed_commits,
            "Dirty files": observed.dirty_file_count,
            Device: observed.device,
          }}
        />
      </section>
      <Listing title="Dirty files" items={observed.dirty_files}>
        {(path) => <code>{path}</code>}
      </Listing>
      <Listing title="Checks" items={observed.checks}>
        {({ command, outcome, stale }) => (
          <>
            <code>{command}</code>
            {stale && <Badge word="stale" />}
            <Badge word={outcome} />
          </>
        )}
      </Listing>
      <Listing title="Code sessions" items={observed.sessions}>
        {({ session_id, name, variables }) => (
          <span>
            <a href={linkTo("sessions", session_id)}>{name ?? session_id}</a>{" "}
            <span class="quiet">{dotted(...variables)}</span>
          </span>
        )}
      </Listing>
      <Listing title="Runs that were going" items={observed.running_runs}>
        {({ code }) => <code>{code}</code>}
      </Listing>
    </>
  );
}
