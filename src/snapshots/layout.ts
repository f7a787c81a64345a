/** The folders at the top of a snapshot: in its tree, in an export, and while it is restored. */
export const FILES = "files";
/** Holds the temp folder. Format 1 has none. */
export const TEMP = "temp";
/** Holds each language's checkpoint. */
export const VARIABLES = "variables";
/** Holds the logs of the runs and their outputs. Format 1 has none. */
export const HISTORY = "history";
/** Only for a session with a view of a project: the record of its changes, with their bases. */
export const VIEW = "view";
/** In `HISTORY`: the places of the runs whose work the snapshot's variables lack. */
export const UNSAVED_RUNS = "unsaved-runs.json";

/** Whether code made the entry, in the workdir or the temp folder. Every other entry is ours. */
export function isCodes(path: string): boolean {
  return path.startsWith(`${FILES}/`) || path.startsWith(`${TEMP}/`);
}

/** Names such an entry as code would. */
export function asCodeSees(path: string): string {
  return path.startsWith(`${TEMP}/`) ? `$TMPDIR${path.slice(TEMP.length)}` : path.slice(FILES.length + 1);
}

/** The version of a snapshot's record, of its tree, and of the archive that exports it. */
export const SNAPSHOT_FORMAT = 2;

export const MOST_ENTRIES = 500_000; // @limit savedEntries
/** Leaves room within PATH_MAX for the way to the held folder. */
export const LONGEST_PATH = 4000; // @limit savedPathBytes
