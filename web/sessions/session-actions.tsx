import type { JSX } from "preact";
import { type CodeSession, call } from "../api.ts";
import { counted, formatBytes, sessionName } from "../format.ts";
import { SECOND, useLive } from "../live.ts";
import { Action } from "../parts/actions.tsx";
import { goTo, linkTo } from "../route.ts";
import { describeSkipped } from "./snapshot-tree.tsx";

export function SessionActions({ session }: { session: CodeSession }): JSX.Element {
  const { session_id } = session;
  async function save(form: FormData): Promise<string> {
    const saved = await call("session_snapshot", {
      session_id,
      label: String(form.get("label")).trim() || undefined,
    });
    goTo("sessions", session_id, "snapshots");
    const contents = `${counted(saved.variables.length, "variable")} and ${counted(saved.files, "file")}`;
    return `Saved ${contents}. ${describeSkipped(saved)}`.trim();
  }
  async function stop(form: FormData): Promise<string> {
    const { note = "", snapshots_deleted } = await call("session_stop", {
      session_id,
      keep_snapshots: !form.has("delete"),
    });
    goTo("sessions");
    const also = snapshots_deleted > 0 ? `, and deleted ${counted(snapshots_deleted, "snapshot")}` : "";
    return `Stopped the session${also}. ${note}`.trim();
  }
  return (
    <>
      <Action label="Save" question="Save a snapshot" act={save} staysOpen>
        <label>
          Label, if you like
          <input name="label" maxLength={200} autocomplete="off" />
        </label>
        {session.state === "busy" && (
          <p class="notice">A run is going. A snapshot can be saved once it has ended or been cancelled.</p>
        )}
      </Action>
      <Action label="Stop" tone="danger" question={`Stop ${sessionName(session)} for good?`} act={stop}>
        <Stakes sessionId={session_id} />
      </Action>
    </>
  );
}

function Stakes({ sessionId }: { sessionId: string }): JSX.Element {
  const { data, failure } = useLive(() => call("session_stakes", { session_id: sessionId }), 3 * SECOND);
  if (failure || !data)
    return (
      <p class={failure && "notice warn"}>
        {failure ? "What it holds could not be checked." : "Checking what it holds…"} Any run ends, and its
        variables, files and notebook are deleted. Its snapshots are kept.
      </p>
    );
  const { is_busy, variable_count, disk_bytes, private_changes, unkept_changes, snapshot_count } = data;
  return (
    <>
      <ul class="stakes">
        {is_busy && <li class="urgent">A run is going, and is ended with any that are queued.</li>}
        {variable_count > 0 && <li>You lose {counted(variable_count, "variable")}.</li>}
        <li>You lose its notebook{disk_bytes > 0 && `, and ${formatBytes(disk_bytes)} of files`}.</li>
        {private_changes !== 0 && (
          <li class="urgent">
            {private_changes === null ? (
              "Its private changes to the project could not be counted, and may be lost."
            ) : (
              <>
                The project lacks its{" "}
                <a
                  href={linkTo("sessions", sessionId, "changes")}
                  onClick={(event) => event.currentTarget.closest("dialog")?.close()}
                >
                  {counted(private_changes, "private change")}
                </a>
                . A patch is kept for 7 days.
              </>
            )}
          </li>
        )}
        {unkept_changes > 0 && (
          <li class="urgent">
            You lose {counted(unkept_changes, "changed file")} that the diff leaves out, such as what git
            ignores.
          </li>
        )}
        <li>
          {snapshot_count === 0
            ? "It has no snapshot to come back to."
            : `It has ${counted(snapshot_count, "snapshot")}, kept unless you tick the box.`}
        </li>
      </ul>
      {snapshot_count > 0 && (
        <label class="check">
          <input type="checkbox" name="delete" /> Delete its snapshots too
        </label>
      )}
      {!is_busy && <p class="quiet">An idle session hibernates by itself, and need not be stopped.</p>}
    </>
  );
}
