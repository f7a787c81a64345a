/** Works out from a shell cell's text what it may read and change. */
import { ANYTHING, type Effects, type LineageRun, SETTINGS, storedEffects, wordsOf } from "./run.ts";

/** The body of a here-document whose delimiter is quoted is only text. */
const QUOTED_DOCUMENT =
  /(?<command>(?<!<)<<-?[ \t]*['"](?<end>\w+)['"].{0,200}\n)(?:.*\n){0,500}?\t*\k<end>$/gm;
const ASSIGNED = /\b([A-Za-z_]\w*)(?:\[[^\]\n]{0,200}\])?(?:\+|:)?=/g;
/** Any word of a line that has one of these may be a variable that it sets. */
const SETS_ANY_WORD =
  /\(\(|\$\[|\bprintf\s+-v|\{\w+\}[<>]|\b(?:read|readarray|mapfile|for|select|let|getopts|unset|declare|typeset|readonly|export|coproc|wait)\b/;
const SETS_SURROUNDINGS =
  /\b(?:cd|pushd|popd|export|set|shift|shopt|umask|ulimit|exec|unset|unalias|hash|enable|S?RANDOM)\b|\b(?:declare|typeset)\s+-\w*x/;
/** After one of these, a later cell can read or set a variable that it does not name. */
const HIDES_NAMES =
  /\b(?:eval|source|alias|trap|function)\b|(?:^|[;&|({]|\b(?:then|do|else))[ \t]*\.\s|\w\s*\(\s*\)\s*[{(]|\b(?:declare|typeset)\s+-\w*n/m;
const READS_ANY_NAME = /\$\{!|\$\{?[?_]\W|\bcompgen\b|\bPIPESTATUS\b|\bBASH_REMATCH\b|\bREPLY\b/;
const SETS_COMPUTED_NAME = /\b(?:read|declare|typeset|export|unset|printf\s+-v)\s+(?:-\w+\s+)*"?\$/;
/** The shell or the programs that it starts use these without being told to. */
const USED_UNNAMED = /^(?:IFS|HOME|LANG|TZ|TMPDIR|GLOBIGNORE|LC_\w+|\w*PATH|\w+_OPTIONS|PYTHON\w+)$/;

const READS_NO_FILE = /^\s*(?:(?:echo|printf|mkdir|export)\s.*|\w+\+?=(?:[^\s"']*|"[^"]*"|'[^']*')\s*|#.*|)$/;

function mayReadFiles(code: string): boolean {
  return (
    /[`<*?[]|\$\((?!\()|>\(/.test(code) || !code.split(/[\n;&|]/).every((part) => READS_NO_FILE.test(part))
  );
}

/** `runs` are the shell's, oldest first. */
export function shellEffects(runs: LineageRun[]): Effects[] {
  const exported = new Set<string>();
  const hidden = new Set<string>();
  let exportsAll = false;
  let runsUnseenCode = false;
  return runs.map((run) => {
    const code = run.code.replace(QUOTED_DOCUMENT, "$<command>");
    const words = wordsOf(code);
    if (/\bexport\b|\s-\w*x\b/.test(code)) for (const word of words) exported.add(word);
    exportsAll ||= /\bset\s+-\w*a|allexport/.test(code);
    const hides = HIDES_NAMES.test(code);
    if (hides) for (const word of words) hidden.add(word);
    runsUnseenCode ||= hides && /\b(?:eval|source|trap)\b|(?:^|\s)\.\s/.test(code);
    const isOpaque = hides || runsUnseenCode || words.some((word) => hidden.has(word));
    const setting = code.split(/(?<!\\)\n/).filter((line) => SETS_ANY_WORD.test(line));
    const set = [...wordsOf(setting.join(" ")), ...[...code.matchAll(ASSIGNED)].map(([, name = ""]) => name)];
    const setsSurroundings =
      SETS_SURROUNDINGS.test(code) ||
      set.some((name) => exportsAll || exported.has(name) || USED_UNNAMED.test(name));
    const setsAnything = isOpaque || SETS_COMPUTED_NAME.test(code);
    return {
      ...storedEffects(run),
      reads: isOpaque || READS_ANY_NAME.test(code) ? [ANYTHING] : words,
      changes: [...set, ...(setsSurroundings ? [SETTINGS] : []), ...(setsAnything ? [ANYTHING] : [])],
      opens: isOpaque || mayReadFiles(code) ? [ANYTHING] : [],
    };
  });
}
