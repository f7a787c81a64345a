import type { CodeSession, Snapshot } from "../api.ts";

/** A session with its snapshots, oldest first, and under each the sessions that began as it. */
export interface Branch {
  id: string;
  name: string;
  /** Undefined once the session has been stopped, and for an import. */
  session: CodeSession | undefined;
  snapshots: { snapshot: Snapshot; forks: Branch[] }[];
}

export function lineageOf(sessions: CodeSession[], newestFirst: Snapshot[]): Branch[] {
  const saved = Map.groupBy(newestFirst.toReversed(), (one) => one.session_id ?? one.snapshot_id);
  const live = new Map(sessions.map((session) => [session.session_id, session]));
  const known = new Set(newestFirst.map(({ snapshot_id }) => snapshot_id));
  const byOrigin = Map.groupBy(new Set([...saved.keys(), ...live.keys()]), (id) => {
    const origin = (live.get(id) ?? saved.get(id)?.[0])?.forked_from;
    return origin && known.has(origin) ? origin : null;
  });
  function branchesFrom(origin: string | null): Branch[] {
    return (byOrigin.get(origin) ?? []).map((id) => {
      const [session, snapshots = []] = [live.get(id), saved.get(id)];
      return {
        id,
        name: session?.name ?? snapshots[0]?.session_name ?? id,
        session,
        snapshots: snapshots.map((snapshot) => ({ snapshot, forks: branchesFrom(snapshot.snapshot_id) })),
      };
    });
  }
  return branchesFrom(null).filter(({ snapshots }) => snapshots.length > 0);
}

export function holds({ id, snapshots }: Branch, sessionId: string): boolean {
  return id === sessionId || snapshots.some(({ forks }) => forks.some((fork) => holds(fork, sessionId)));
}
