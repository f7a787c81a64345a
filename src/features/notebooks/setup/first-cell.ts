/** The code that every export begins with. It is Python whatever the export's language, since every session has Python. */
import { SECRET_FILE_PATTERNS } from "../../../infra/secrets/secret-files.ts";
import cellRunners from "./cell_runners.py";
import { type Mentions, UNNAMED_FILES } from "./mentions.ts";
import nodeRepl from "./node-repl.cjs";
import scratchCopy from "./scratch_copy.py";
import shellCell from "./shell-cell.bash";
import writeGuard from "./write_guard.py";

export { shellCell };

export const FIRST_LINE =
  "Run this first. It moves to a scratch copy, so that no cell changes your real files.";

/** Where the session's things were. The Python files here read it as `plan`. */
export interface Places {
  /** Each run of the export makes its copy in this folder. */
  scratch: string;
  project: string | null;
  workdir: string;
  /** Whether the workdir showed the project. */
  hasView: boolean;
  /** Where the workdir's files and packages can be read now. */
  session: string;
  home: string;
  granted: string[];
  private: string[];
  /** The major and minor version that the session's packages were installed for. */
  python: string;
  /** Variables that name further folders to leave writable. */
  writable?: string[];
}

/** By path in the workdir: the content, deflated and in base64, or "" for a file that is too large to carry. */
export type CarriedFiles = Record<string, string>;

/** A folder at the top of the scratch copy. */
export const LATER = ".later";

export interface Carried {
  files: CarriedFiles;
  /** Those that a cell has written to. The cell will do so again, so the project's version is the better start. */
  altered: string[];
  /** The project's files that a file tool changed between runs, with when. They wait in `LATER` until then. */
  later: Record<string, number>;
}

export function firstCell(
  { hasView, ...places }: Places,
  mentions: Mentions,
  { files, altered, later }: Carried,
  isPython = true,
): string {
  const secrets = Object.entries(SECRET_FILE_PATTERNS).map(([kind, { source }]) => [kind, source]);
  const plan = {
    ...places,
    project: places.project ?? "",
    view: Number(hasView),
    ...mentions,
    limits: UNNAMED_FILES,
    secrets: Object.fromEntries(secrets),
    altered,
    later: Object.keys(later),
    later_folder: LATER,
    files,
  };
  const runners = `_own(cell_runners)(_place, ${pythonText(shellCell)}, ${pythonText(nodeRepl)})`;
  return [
    `# ${FIRST_LINE}`,
    "# To have a further file of the project copied, add its name to `names`.",
    `_plan = {\n${Object.entries(plan)
      .map(([key, value]) => `    "${key}": ${JSON.stringify(value)},\n`)
      .join("")}}\n\n`,
    ...[scratchCopy, writeGuard, ...(isPython ? [cellRunners] : [])].map((text) => `${text}\n`),
    "def _own(function):",
    '    """Keeps a function from the variables of the cells, which may hide any built-in name."""',
    '    return type(function)(function.__code__, {"__builtins__": __builtins__})\n\n',
    "_place = _own(scratch_copy)(_plan)",
    ...(isPython ? [runners] : []),
    "_own(write_guard)(_place)",
    `del _plan, _place, _own, scratch_copy, write_guard${isPython ? ", cell_runners" : ""}`,
  ].join("\n");
}

/** Shortens a diff that adds an export. Only an exact copy of our code is folded, so no other code can hide there. */
export function withSetupFolded(diff: string): string {
  return [scratchCopy, writeGuard, cellRunners, shellCell, nodeRepl].reduce((text, code) => {
    const lines = code.trimEnd().split("\n");
    // A notebook's outline indents the lines of its cells.
    return text.replaceAll(lines.join("\n+  "), `[${lines.length} lines of Sessionwell's own set-up code]`);
  }, diff);
}

/** A Python literal, which keeps the text's lines where it can. */
export function pythonText(text: string): string {
  const quotes = ["'''", '"""'].find((marks) => !text.includes(marks) && !text.endsWith(marks.charAt(0)));
  const isPlain = text.includes("\n") && text.isWellFormed() && !/[\0\r]|\\$/.test(text);
  return quotes && isPlain ? `r${quotes}${text}${quotes}` : JSON.stringify(text);
}
