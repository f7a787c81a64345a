/** Fits a cell's `!command` and `%magic` lines to IPython, or to plain Python. */
import { pythonText } from "../setup/first-cell.ts";
import { commented } from "./comments.ts";

const SPECIAL_LINE = /^([ \t]*)((?:[\w.]+ *= *)?)(?:!(?!=)(.*)|%([A-Za-z]\w*) *(.*))$/s;
const QUESTION = /^([ \t]*)(?:\?+[\w.]+|[\w.]+\?+) *$/;
const CELL_MAGIC = /^%%(\w+) *(.*)\n?([\s\S]*)$/;
const STRING_OR_BRACKET = /"""|'''|\\.|["'#()[\]{}]/gs;
const ONLY_SHOW =
  /^(matplotlib|config|(re)?load_ext|autoreload|whos?|who_ls|pinfo2?|pdoc|precision|history)$/;
const ONLY_SHOW_CELLS = /^(html|markdown|latex|svg|javascript|js|timeit)$/;
const MEASURES = /^(time|prun)$/;
/** IPython refuses a background job, and fills in nothing in a line that has the shell's own braces or variables too. */
const BEYOND_IPYTHON = [/&\s*$/, /\{(print|[\d,.]+)\}/];
const SHELLS_OWN = /\$[A-Z{\d]|\{print /;
const PYTHONS = /(?<!\$)\{(?!print )[A-Za-z_]|\$[a-z]/;

/** Mends what our worker accepts and IPython does not. */
export function forIPython(given: string): string {
  const lines = given.split("\n");
  const first = lines.findIndex((line) => !/^\s*(#|$)/.test(line));
  const code = (lines[first]?.startsWith("%%") ? lines.slice(first).join("\n") : given)
    // An export's own %%bash is the session's shell, which a Python cell's was not.
    .replace(/^%%(?:bash|sh)\b/, "%%script bash")
    .replace(/^%%time\n(?=[\s\S]*\bawait )/, "");
  if (/^%%(?!time|capture|prun)/.test(code)) return code;
  return withLines(code, (line) => {
    const [, indent, , command, name, rest = ""] = SPECIAL_LINE.exec(line) ?? [];
    if (indent === undefined) return undefined;
    if (name === "matplotlib") return `${indent}%matplotlib inline`;
    const isBeyond =
      command === undefined
        ? name === "time" && /\bawait /.test(rest)
        : BEYOND_IPYTHON.some((one) => one.test(command)) ||
          (SHELLS_OWN.test(command) && PYTHONS.test(command));
    return isBeyond ? asPython(line) : line;
  });
}

/** Whether plain Python prints less for the cell than the session did. */
export function showsLessAsScript(code: string): boolean {
  const names = code.match(/(?<=^[ \t]*%%?)\w+/gm) ?? [];
  return (
    /\?\s*$/m.test(code) ||
    names.some((name) => ONLY_SHOW_CELLS.test(name) || /^(who|pinfo|pdoc|hist|prec)/.test(name))
  );
}

function dedented(code: string): string {
  const indent = /^([ \t]*)[^\s#]/m.exec(code)?.[1] ?? "";
  return indent ? code.replaceAll(new RegExp(`^${indent}`, "gm"), "") : code;
}

export function forPlainPython(code: string): string {
  return withoutMagics(dedented(code.replaceAll(/\r\n?/g, "\n")));
}

function withoutMagics(code: string): string {
  const [, name, line = "", body = ""] = CELL_MAGIC.exec(code.replace("%%script bash", "%%bash")) ?? [];
  if (name === undefined) return withLines(code, asPython);
  if (MEASURES.test(name)) return withoutMagics(body);
  if (ONLY_SHOW_CELLS.test(name)) return commented(code, "#");
  const text = name === "capture" ? withoutMagics(body) : body.replace(/\n?$/, "\n");
  return `_session.magic("${name}", ${JSON.stringify(line.trim())}, ${pythonText(text)})`;
}

/** A line is a magic only at the start of a statement: not in a string, in brackets or after a backslash. */
function withLines(code: string, change: (line: string) => string | undefined): string {
  const lines = code.split(/(?<!\\)\n/);
  let [quote, depth] = ["", 0];
  for (const [at, line] of lines.entries()) {
    const plain = quote || depth > 0 ? undefined : change(line);
    if (plain !== undefined) {
      lines[at] = plain;
      continue;
    }
    for (const [mark] of line.matchAll(STRING_OR_BRACKET)) {
      if (quote) quote = mark.startsWith(quote) ? "" : quote;
      else if (mark === "#") break;
      else if (/^["']/.test(mark)) quote = mark;
      else if (mark.length === 1) depth += "([{".includes(mark) ? 1 : -1;
    }
    if (quote.length === 1) quote = "";
  }
  return lines.join("\n");
}

function asPython(line: string): string | undefined {
  const passing = (indent: string) => `${indent}pass  # ${line.trim().replaceAll("\n", " ")}`;
  if (QUESTION.test(line)) return passing(QUESTION.exec(line)?.[1] ?? "");
  const [, indent, target = "", command, name = "", rest = ""] = SPECIAL_LINE.exec(line) ?? [];
  if (indent === undefined) return undefined;
  const start = indent + target;
  if (command !== undefined)
    return `${start}_session.system(${JSON.stringify(command)}${target ? ", capture=True" : ""})`;
  if (MEASURES.test(name) && !rest.startsWith("-")) return asPython(start + rest) ?? start + rest;
  if (!target && (ONLY_SHOW.test(name) || name === "timeit")) return passing(indent);
  if (name === "xdel") return `${indent}del ${rest}`;
  if (/^(ls|cat|cp|mv|rm|mkdir|rmdir)$/.test(name)) return asPython(`${start}!${name} ${rest}`);
  return `${start}_session.magic("${name}", ${JSON.stringify(rest.trim())})`;
}
