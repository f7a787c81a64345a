import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Workspace } from "../account.tsx";
import { call, type Results } from "../api.ts";
import { counted, dotted, formatBytes, sessionName } from "../format.ts";
import { SECOND, useLive } from "../live.ts";
import { Action } from "../parts/actions.tsx";
import { Badge, Empty, Loaded, Message, When } from "../parts/text.tsx";
import { itemsOf, Tree } from "../parts/tree.tsx";
import { linkTo } from "../route.ts";
import { lineageOf, type Point, type Saved, type Standing } from "./lineage.ts";
import type { TabProps } from "./tab.ts";

type RollBack = (session_id: string, snapshot_id: string) => Promise<string>;

export function Snapshots({ session }: TabProps): JSX.Element {
  return <SnapshotTree around={session.session_id} />;
}

/** All snapshots, or with `around` those of one session's family. */
export function SnapshotTree({ around }: { around?: string }): JSX.Element {
  const live = useLive(() => call("snapshot_tree"), 3 * SECOND);
  const [undo, setUndo] = useState<[sessionId: string, snapshotId: string]>();
  const rollBack: RollBack = async (session_id, snapshot_id) => {
    const done = await call("session_snapshot", {
      action: "restore",
      snapshot_id,
      session_id,
      replace: true,
    });
    setUndo(done.undo_snapshot_id ? [session_id, done.undo_snapshot_id] : undefined);
    return `Rolled the session back. ${describeSkipped(done)}`.trim();
  };
  return (
    <Loaded live={live}>
      {(tree) => {
        const lines = lineageOf(tree, around);
        const shown = tree.sessions.find(({ session_id }) => session_id === around);
        return (
          <>
            {tree.note && (
              <p class="notice bad">
                <Message text={tree.note} />
              </p>
            )}
            {undo && (
              <div class="notice snapshot">
                <span>
                  What the roll-back discarded is kept for a day, as <code>{undo[1]}</code>.
                </span>
                <Action label="Undo" question="Undo the roll-back?" act={() => rollBack(...undo)}>
                  <p>The session goes back to how it was just before. That replaces any work since.</p>
                </Action>
              </div>
            )}
            {lines.length === 0 && (
              <Empty
                title="No snapshots"
                text="Save one before a risky step. It holds the variables and the files, to go back to or to fork from."
              />
            )}
            {lines.map((line) => (
              <div key={line[0]?.item.id} class="card tree">
                <Tree
                  line={line}
                  idOf={({ id }) => id}
                  heading={(first, parent) =>
                    first.snapshot &&
                    first.ownerId !== parent?.ownerId && <Owner point={first} around={around} />
                  }
                >
                  {({ snapshot, session }) =>
                    snapshot ? (
                      <SnapshotView snapshot={snapshot} target={shown ?? session} rollBack={rollBack} />
                    ) : (
                      session && <Place session={session} isShown={session === shown} />
                    )
                  }
                </Tree>
              </div>
            ))}
            {lines.flatMap(itemsOf).some(({ snapshot }) => snapshot?.is_parent_assumed) && (
              <p class="meta">
                For some of these only the order of saving is known, so a roll-back between them would not
                show.
              </p>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Owner({
  point: { ownerId, session, snapshot },
  around,
}: {
  point: Point;
  around: string | undefined;
}): JSX.Element {
  const name = sessionName(session ?? { session_id: ownerId, name: snapshot?.session_name ?? null });
  return (
    <p class="meta">
      {session && ownerId !== around ? (
        <a href={linkTo("sessions", ownerId, "snapshots")}>{name}</a>
      ) : (
        <strong>{name}</strong>
      )}
      {!session && <Badge word={snapshot?.session_id ? "stopped" : "imported"} />}
      {session?.is_fork && "fork"}
    </p>
  );
}

function Place({ session, isShown }: { session: Standing; isShown: boolean }): JSX.Element {
  return (
    <p class="place" aria-current={isShown ? "location" : undefined}>
      {isShown ? (
        "This session"
      ) : (
        <a href={linkTo("sessions", session.session_id, "snapshots")}>{sessionName(session)}</a>
      )}{" "}
      is here
    </p>
  );
}

interface SnapshotProps {
  snapshot: Saved;
  /** What a roll-back changes: the session whose page this is, else the one that was saved. */
  target: Standing | undefined;
  rollBack: RollBack;
}

function SnapshotView({ snapshot, target, rollBack }: SnapshotProps): JSX.Element {
  const { snapshot_id, label, variable_count, files, bytes, created_at } = snapshot;
  const contents = dotted(counted(variable_count, "variable"), counted(files, "file"), formatBytes(bytes));
  async function fork(): Promise<string> {
    const forked = await call("session_snapshot", { action: "restore", snapshot_id });
    return `Started the fork ${forked.name}. ${describeSkipped(forked)}`.trim();
  }
  async function remove(): Promise<string> {
    const { deleted } = await call("session_snapshot", { action: "delete", snapshot_id });
    // The row goes, and would take the keyboard's place with it.
    document.querySelector<HTMLElement>(".detail")?.focus({ preventScroll: true });
    return deleted ? "Deleted the snapshot." : "That snapshot had already been deleted.";
  }
  return (
    <div class="snapshot">
      <div>
        <strong>{label ?? "Snapshot"}</strong>
        <p class="meta">
          <span>
            {contents} · <When at={created_at} />
          </span>
          <Workspace id={snapshot.workspace_id} />
        </p>
      </div>
      <div class="buttons">
        <Action label="Fork" act={fork} />
        {target && (
          <Action
            label="Roll back"
            tone="danger"
            question={`Roll ${sessionName(target)} back to ${label ?? "this snapshot"}?`}
            act={() => rollBack(target.session_id, snapshot_id)}
          >
            <p>
              The variables and files of {target.is_fork ? "the fork" : "the session"}{" "}
              <code>{target.session_id}</code> are replaced, and its processes end. No other session changes.
            </p>
          </Action>
        )}
        <Action
          label="Delete"
          tone="danger"
          question={`Delete ${label ?? "this snapshot"} for good?`}
          act={remove}
        >
          <p>It holds {contents}. No session changes, and the snapshots and forks that came from it stay.</p>
        </Action>
      </div>
    </div>
  );
}

export function describeSkipped({ skipped_variables, note }: Results["session_snapshot"]): string {
  const byReason = [...Map.groupBy(skipped_variables, ({ reason }) => reason)];
  const lines = byReason.map(
    ([reason, all]) => `Left out ${all.map(({ name }) => name).join(", ")}: ${reason}.`,
  );
  return [...lines, note].join(" ").trim();
}
