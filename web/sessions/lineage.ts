import type { Results } from "../api.ts";
import { itemsOf, type Line, linesOf } from "../parts/tree.tsx";

type Tree = Results["snapshot_tree"];
export type Saved = Tree["snapshots"][number];
export type Standing = Tree["sessions"][number];

/** A snapshot, or without one the place where a session stands now. */
export interface Point {
  id: string;
  parentId: string | null;
  /** The session, or for an import the snapshot itself. */
  ownerId: string;
  /** Undefined once the session has been stopped, and for an import. */
  session: Standing | undefined;
  snapshot?: Saved;
}

/** The lines of snapshots, oldest first. With `around`, only those of that session's relatives. */
export function lineageOf({ snapshots, sessions }: Tree, around?: string): Line<Point>[] {
  const live = new Map(sessions.map((session) => [session.session_id, session]));
  const owners = new Set(snapshots.map(({ session_id }) => session_id));
  const saved = snapshots.map((snapshot): Point => {
    const ownerId = snapshot.session_id ?? snapshot.snapshot_id;
    return {
      id: snapshot.snapshot_id,
      parentId: snapshot.parent_id,
      ownerId,
      session: live.get(ownerId),
      snapshot,
    };
  });
  const places = sessions
    .filter(({ session_id, stands_on }) => stands_on || owners.has(session_id))
    .map(
      (session): Point => ({
        id: session.session_id,
        parentId: session.stands_on,
        ownerId: session.session_id,
        session,
      }),
    );
  const lines = linesOf([...saved, ...places], {
    idOf: ({ id }) => id,
    parentOf: ({ parentId }) => parentId,
    carriesOn: (child, parent) => child.ownerId === parent.ownerId,
  });
  return around ? relatedTo(around, lines) : lines;
}

/** A session that went back to before its first snapshot lies in several lines. */
function relatedTo(sessionId: string, lines: Line<Point>[]): Line<Point>[] {
  const owners = lines.map((line) => new Set(itemsOf(line).map(({ ownerId }) => ownerId)));
  const family = new Set([sessionId]);
  for (const member of family)
    for (const ids of owners) if (ids.has(member)) for (const id of ids) family.add(id);
  return lines.filter(([first]) => first && family.has(first.item.ownerId));
}
