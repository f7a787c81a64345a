/** The folders at the top of a snapshot: in its tree, in an export, and while it is restored. */
export const FILES = "files";
/** Holds each language's checkpoint. */
export const VARIABLES = "variables";
/** Holds the logs of the runs and their outputs. Format 1 has none. */
export const HISTORY = "history";
/** In `HISTORY`: the places of the runs whose work the snapshot's variables lack. */
export const UNSAVED_RUNS = "unsaved-runs.json";

/** The version of a snapshot's record, of its tree, and of the archive that exports it. */
export const SNAPSHOT_FORMAT = 2;

export const MOST_ENTRIES = 500_000; // @limit savedEntries
/** Leaves room within PATH_MAX for the way to the held folder. */
export const LONGEST_PATH = 4000; // @limit savedPathBytes
