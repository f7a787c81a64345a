import type { JSX } from "preact";
import { Workspace } from "../account.tsx";
import { type CodeSession, call, callPages, type Results, type Snapshot } from "../api.ts";
import { counted, dotted, formatBytes } from "../format.ts";
import { SECOND, useLive } from "../live.ts";
import { Action } from "../parts/actions.tsx";
import { Badge, Empty, Loaded, When } from "../parts/text.tsx";
import { linkTo } from "../route.ts";
import { type Branch, holds, lineageOf } from "./lineage.ts";
import type { TabProps } from "./tab.ts";

export function Snapshots({ session, sessions }: TabProps): JSX.Element {
  return <SnapshotTree sessions={sessions} around={session.session_id} />;
}

/** All snapshots, or with `around` those of one session's family. */
export function SnapshotTree({
  sessions,
  around,
}: {
  sessions: CodeSession[];
  around?: string;
}): JSX.Element {
  const shown = sessions.find(({ session_id }) => session_id === around);
  const live = useLive(() => callPages("session_snapshot", "snapshots", { action: "list" }), 3 * SECOND);
  return (
    <Loaded live={live}>
      {({ snapshots }) => {
        const roots = lineageOf(sessions, snapshots).filter((root) => !around || holds(root, around));
        if (roots.length === 0)
          return (
            <Empty
              title="No snapshots"
              text="Save one before a risky step. It holds the variables and the files, to go back to or to fork from."
            />
          );
        return roots.map((root) => (
          <div key={root.id} class="card tree">
            <BranchView branch={root} shown={shown} />
          </div>
        ));
      }}
    </Loaded>
  );
}

function BranchView({ branch, shown }: { branch: Branch; shown: CodeSession | undefined }): JSX.Element {
  const { id, name, session, snapshots } = branch;
  const around = shown?.session_id;
  return (
    <div class="branch">
      <p class="meta">
        {session && id !== around ? (
          <a href={linkTo("sessions", id, "snapshots")}>{name}</a>
        ) : (
          <strong>{name}</strong>
        )}
        <Badge word={session?.state ?? (snapshots[0]?.snapshot.session_id ? "stopped" : "imported")} />
        {dotted(session?.forked_from && "fork", id === around && "this session")}
      </p>
      <ol class="chain">
        {snapshots.map(({ snapshot, forks }) => (
          <li key={snapshot.snapshot_id}>
            <SnapshotView snapshot={snapshot} target={shown ?? session} />
            {forks.map((fork) => (
              <BranchView key={fork.id} branch={fork} shown={shown} />
            ))}
          </li>
        ))}
      </ol>
    </div>
  );
}

/** `target` is what a roll-back changes: the session whose page this is, else the one that was saved. */
function SnapshotView({
  snapshot,
  target,
}: {
  snapshot: Snapshot;
  target: CodeSession | undefined;
}): JSX.Element {
  const { snapshot_id, label, variable_count, files, bytes, created_at } = snapshot;
  const restore = (session_id?: string) => async () => {
    const replace = session_id !== undefined;
    const restored = await call("session_snapshot", { action: "restore", snapshot_id, session_id, replace });
    const undo = `To undo that within a day: sessionwell snapshot restore ${restored.undo_snapshot_id} --replace`;
    return `${replace ? `Rolled the session back. ${undo}` : "Started a new session from it."} ${describeSkipped(restored)}`;
  };
  return (
    <div class="snapshot">
      <div>
        <strong>{label ?? "Snapshot"}</strong>
        <p class="meta">
          <span>
            {dotted(counted(variable_count, "variable"), counted(files, "file"), formatBytes(bytes))} ·{" "}
            <When at={created_at} />
          </span>
          <Workspace id={snapshot.workspace_id} />
        </p>
      </div>
      <div class="buttons">
        <Action label="Fork" act={restore()} />
        {target && (
          <Action
            label="Roll back"
            tone="danger"
            question={`Roll ${target.name ?? target.session_id} back to ${label ?? "this snapshot"}?`}
            act={restore(target.session_id)}
          >
            <p>
              The variables and files of {target.forked_from ? "the fork" : "the session"}{" "}
              <code>{target.session_id}</code> are replaced, and its processes end. No other session changes.
            </p>
          </Action>
        )}
      </div>
    </div>
  );
}

export function describeSkipped({ skipped_variables, note }: Results["session_snapshot"]): string {
  return [...skipped_variables.map(({ name, reason }) => `Left out ${name}: ${reason}.`), note]
    .join(" ")
    .trim();
}
