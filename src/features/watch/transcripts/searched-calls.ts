/** What search needs from any agent's tool calls, beyond commands: the code of cells, and the ids of what was made. */
import { type Loose, textOf } from "./loose.ts";

/** Each agent puts the server's name before a tool's in its own way. */
const RUNS_CELL = /(?:^|[^a-z])execute_code$/;
/** Tools that list things are left out, since they name what the chat never touched. */
const NAMES_IDS =
  /(?:^|[^a-z])(?:execute_code|install_package|run_(?:inspect|cancel)|session_(?:start|snapshot|handoff|resume|stop))$/;
const OWN_ID = /\b(?:(?:ses|snap|hand)_[0-9a-z]{16}|run_[0-9a-z]{32})\b/g;
/** The line with which git reports a commit, a revert or a cherry-pick. An agent may put the output in JSON. */
const NEW_COMMIT = /(?:^|\\n|"output":")\[[^\]\n]{1,200} ([0-9a-f]{7,64})\] /gm;
const NOTEBOOK_PATCH = /^\*\*\* (?:Add|Update) File: .*\.ipynb\n((?:(?!\*\*\* (?!Move)).*\n)*)/gm;
const MOST_IDS = 20; // @limit idsInAResult

/** The code that a call runs as a cell, or writes into a notebook. */
export function cellCodeOf(tool: string, input: Loose): string | undefined {
  if (RUNS_CELL.test(tool)) return textOf(input.code);
  if ((textOf(input.notebook_path) ?? textOf(input.file_path))?.endsWith(".ipynb"))
    return textOf(input.new_source) ?? unescaped(textOf(input.new_string) ?? textOf(input.content));
  const patch = textOf(input.patch);
  if (!patch?.includes(".ipynb")) return undefined;
  const added = [...patch.matchAll(NOTEBOOK_PATCH)].flatMap(
    ([, hunks]) => hunks?.match(/(?<=^\+).*/gm) ?? [],
  );
  return unescaped(added.join("\n"));
}

/** A notebook's file is JSON. Its escapes would join words, and hide a secret from the screen. */
function unescaped(json: string | undefined): string | undefined {
  return (
    json?.replaceAll(/\\(["\\nt])/g, (_, letter) => ({ n: "\n", t: "\t" })[letter as "n"] ?? letter) ||
    undefined
  );
}

export function namesIds(tool: string): boolean {
  return NAMES_IDS.test(tool);
}

/** The ids in the result of one of our tools, or in a command's output. */
export function idsIn(result: string): string[] {
  const commits = result.includes("] ") ? [...result.matchAll(NEW_COMMIT)].map(([, hash = ""]) => hash) : [];
  return [...new Set([...commits, ...(result.match(OWN_ID) ?? [])])].slice(0, MOST_IDS);
}

/** The conversation that a result gives a session or a rule to. Quotes in code's own output are escaped, and do not match. */
export function conversationIn(tool: string, result: string): string | undefined {
  const gives =
    /session_(?:start|rules)$/.test(tool) ||
    (tool.endsWith("session_resume") && result.includes('"handoff_prompt":'));
  return gives ? /"conversation_id":"(conv_[0-9a-z]{16})"/.exec(result)?.[1] : undefined;
}
