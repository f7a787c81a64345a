import type { JSX } from "preact";
import { Workspace } from "../account.tsx";
import { call, type Handoff, isTeam, type Results } from "../api.ts";
import { counted, dotted, sessionName } from "../format.ts";
import { SECOND, useLive } from "../live.ts";
import { Copyable } from "../parts/actions.tsx";
import { Heading } from "../parts/panes.tsx";
import { Badge, Facts, Listing, Loaded, Message, When } from "../parts/text.tsx";
import { linkTo } from "../route.ts";

type Preview = Results["handoff_preview"];

export function titleOf({ summary_title }: Pick<Handoff, "summary_title">): string {
  return summary_title ?? "Untitled handoff";
}

export function HandoffDetail({ id, handoffs }: { id: string; handoffs: Handoff[] }): JSX.Element {
  const listedState = handoffs.find(({ handoff_id }) => handoff_id === id)?.state;
  // The preview is refreshed slowly, since each one runs git.
  const live = useLive(() => call("handoff_preview", { handoff_id: id }), 10 * SECOND, [listedState]);
  return (
    <Loaded live={live}>
      {(handoff) => {
        const { author, claimer, resume_phrase, gone_on_chat_id } = handoff;
        const next = handoffs.find(({ parent_id, is_fork }) => parent_id === handoff.handoff_id && !is_fork);
        return (
          <>
            <Heading title={titleOf(handoff)}>
              <Badge word={handoff.state} />
              <Workspace id={handoff.workspace_id} />
              <span>
                Written by the {handoff.written_by} {isTeam && `for ${author}`}{" "}
                <When at={handoff.created_at} />
              </span>
              <code>{handoff.handoff_id}</code>
            </Heading>
            {handoff.handoff_id !== id && (
              <p class="notice">That handoff was revised, and this is the revision.</p>
            )}
            {resume_phrase ? (
              <Copyable text={resume_phrase} what="resume phrase" />
            ) : (
              <p class="notice">
                {isTeam ? `A chat of ${claimer}` : "A chat"} has claimed this handoff, and took over its
                sessions.{" "}
                {next && (
                  <>
                    The work went on in <a href={linkTo("handoffs", next.handoff_id)}>{titleOf(next)}</a>.
                  </>
                )}
              </p>
            )}
            {gone_on_chat_id && (
              <p class="notice warn">
                <a href={linkTo("chats", gone_on_chat_id)}>Its chat</a> was given more prompts afterwards,
                which it lacks.
              </p>
            )}
            <Since handoff={handoff} isCurrent={!live.failure} />
            <Listing title="Standing rules" items={handoff.rules}>
              {(rule) => <span class="said">{rule}</span>}
            </Listing>
            <Listing title="Still waiting for your answer" items={handoff.awaiting_user}>
              {(question) => <span class="said">{question}</span>}
            </Listing>
            <Listing title="Where the prompt may be wrong" items={handoff.warnings}>
              {(warning) => <span>{warning}</span>}
            </Listing>
            <Observed handoff={handoff} />
            <Listing title="Not seen at the handoff" items={handoff.not_observed}>
              {(what) => <Named text={what} handoff={handoff} />}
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

/** Green only when everything could be checked, just now. */
function Since({ handoff, isCurrent }: { handoff: Preview; isCurrent: boolean }): JSX.Element {
  const { drift, not_checked, are_files_compared } = handoff;
  return (
    <>
      {not_checked.length > 0 && (
        <div class="notice warn unchecked">
          <strong>
            {are_files_compared ? "Not everything could be checked." : "The files could not be checked."}
          </strong>
          {not_checked.map((what) => (
            <Named key={what} text={what} handoff={handoff} />
          ))}
        </div>
      )}
      <Listing title="Changed since" items={drift}>
        {({ kind, detail }) => (
          <>
            <Named text={detail} handoff={handoff} />
            <span class="badge warn">{kind.replaceAll("_", " ")}</span>
          </>
        )}
      </Listing>
      {isCurrent && drift.length + not_checked.length === 0 && (
        <p class="notice good">Its files and sessions have not changed since.</p>
      )}
    </>
  );
}

/** The server's sentence, with the handoff's sessions called by their names. */
function Named({ text, handoff }: { text: string; handoff: Preview }): JSX.Element {
  const named = handoff.observed.sessions.reduce(
    (sentence, session) => sentence.replaceAll(session.session_id, () => `“${sessionName(session)}”`),
    text,
  );
  return (
    <span>
      <Message text={named} />
    </span>
  );
}

function Observed({ handoff: { observed, present_sessions } }: { handoff: Preview }): JSX.Element {
  const dirtyCount = observed.dirty_file_count ?? 0;
  const unnamed = dirtyCount - observed.dirty_files.length;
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
      {dirtyCount > 0 && (
        <section>
          <h3>
            Dirty files <span class="quiet">{dirtyCount}</span>
          </h3>
          {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
          <ul class="lines dirty" tabIndex={0}>
            {observed.dirty_files.map((path) => (
              <li key={path}>
                <code>{path}</code>
              </li>
            ))}
            {unnamed > 0 && (
              <li class="quiet">The handoff has no names for the last {counted(unnamed, "file")}.</li>
            )}
          </ul>
        </section>
      )}
      <Listing title="Checks" items={observed.checks}>
        {({ command, outcome, stale }) => (
          <>
            <code>{command}</code>
            {stale !== false && <span class="badge warn">{stale ? "stale" : "may be stale"}</span>}
            <Badge word={outcome} />
          </>
        )}
      </Listing>
      <Listing title="Code sessions" items={observed.sessions}>
        {({ session_id, name, variables }) => (
          <span>
            {present_sessions.includes(session_id) ? (
              <a href={linkTo("sessions", session_id)}>{sessionName({ session_id, name })}</a>
            ) : (
              sessionName({ session_id, name })
            )}{" "}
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
