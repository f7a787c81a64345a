/** The two folders at the top of a snapshot: in its tree, in an export, and while it is restored. */
export const FILES = "files";
/** Holds each language's checkpoint. */
export const VARIABLES = "variables";

/** The version of a snapshot's record, of its tree, and of the archive that exports it. */
export const SNAPSHOT_FORMAT = 1;

export const MOST_ENTRIES = 500_000; // @limit savedEntries
/** Leaves room within PATH_MAX for the way to the held folder. */
export const LONGEST_PATH = 4000; // @limit savedPathBytes
