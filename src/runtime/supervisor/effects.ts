/** Joins what a worker says that its run read and changed to what the supervisor saw of the files. */
import type { ValueMask } from "../../infra/masking/value-mask.ts";
import type { RunEffects, RunReply } from "../../workers/protocol.ts";
import type { Untrusted } from "./worker-replies.ts";

// A list past these sizes is stored as "anything", which can only keep more runs.
const MOST_NAMES = 2000;
const MOST_PATHS = 100;
const LONGEST = 300;
const ANYTHING = "*";

/** Without a reply the worker has died, and what the run did to its variables is not known. */
export function effectsOf(
  language: string,
  reply: Untrusted<RunReply> | undefined,
  files: { written: string[]; unwatched: string[] },
  mask: Pick<ValueMask, "text">,
): RunEffects {
  const told: Untrusted<RunEffects> = reply
    ? Object(reply.effects)
    : { reads: [ANYTHING], changes: [ANYTHING], opens: [ANYTHING] };
  const effects: RunEffects = {};
  const keep = (field: keyof RunEffects, items: string[], most: number) => {
    if (items.length === 0) return;
    const fits = items.length <= most && items.every((item) => item.length <= LONGEST);
    effects[field] = fits ? items.map((item) => mask.text(item)) : [ANYTHING];
  };
  for (const field of ["reads", "binds", "refers", "changes"] as const)
    keep(field, texts(told[field]), MOST_NAMES);
  keep("opens", fewer(texts(told.opens)), MOST_PATHS);
  // Only Python tells which paths its code names, so other code may have written in any granted folder.
  const knowsPaths = language === "python3" && !effects.opens?.includes(ANYTHING);
  const writes = [
    ...texts(told.writes),
    ...files.written,
    ...(knowsPaths ? [] : files.unwatched.flatMap(namesOf)),
  ];
  keep("writes", fewer([...new Set(writes)]), MOST_PATHS);
  return effects;
}

/** A sandbox may have its temp folder at /tmp, and the worker then takes a granted folder there for a part of it. */
function namesOf(folder: string): string[] {
  return [folder, folder.replace(/^\/tmp\//, "$$TMPDIR/")];
}

function texts(value: unknown): string[] {
  return Array.isArray(value) ? value.filter((item) => typeof item === "string") : [];
}

/** A folder stands for all that is in it. */
function fewer(paths: string[]): string[] {
  if (paths.length <= MOST_PATHS) return paths;
  return [...new Set(paths.map((path) => path.replace(/(?<=^[^/]+)\/.*/s, "")))];
}
