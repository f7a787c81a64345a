/** What code says about the files that it needs. It errs towards too much, since a missing file costs more. */
import { MB } from "../../../core/text.ts";

export interface Mentions {
  /** Every part of anything that may be a path, and every imported name. */
  names: string[];
  /** The last part of each such path. A folder that is among these may be needed whole. */
  ends: string[];
  /** Names with a part that is worked out, as shell patterns. `**` means that the code walks folders. */
  patterns: string[];
  /** The npm packages that it may load or run. `*` means those that the project's own scripts need. */
  npm: string[];
}

/** How many files that no cell names are copied, in case a cell works out their names. */
export const UNNAMED_FILES = { each: MB, bytes: 100 * MB, files: 10_000, searched: 200_000 }; // @limit unnamedFiles

const QUOTED = /"[^"\n]{0,400}"|'[^'\n]{0,400}'|`[^`\n]{0,400}`/g;
const COMMAND_WORD = /[^\s"'`;|&<>()=,]{1,400}/g;
const COMMAND_LINE = /^[ \t]*(?:\w+ *= *)?[!%].*$/gm;
const IMPORT_LINE = /^[ \t]*(?:from|import) .*$/gm;
const WORKED_OUT = /\$?\{[^{}]*\}|\$\w+|%\d*[sd]/g;
const WALKS = /\*\*\/|\brglob\b|\bos\.walk\b/;
const RUNS_SCRIPTS = /\b(?:npm|npx|pnpm|yarn|node)\s|\b(?:from|import|require)\s*\(?["']\.\.?\//;
const LONGEST_NAME = 255;

const wordsOf = (text: string) => text.match(COMMAND_WORD) ?? [];

export function mentionsIn(cells: { language: string; code: string }[]): Mentions {
  const found = { names: new Set<string>(), ends: new Set<string>(), patterns: new Set<string>() };
  const npm = new Set<string>();
  function notePath(path: string, mayBeFolder: boolean): void {
    const parts = path.split("/").filter((part) => /[^\s.]/.test(part) && part.length <= LONGEST_NAME);
    for (const part of parts) {
      // A bare extension is usually added to a name.
      const pattern = part.replaceAll(WORKED_OUT, "*").replace(/^(?=\.\w+$)/, "*");
      if (pattern.includes("*") && /\w/.test(pattern)) found.patterns.add(pattern);
      if (!part.includes("*")) found.names.add(part);
    }
    const end = parts.findLast((part) => /\w/.test(part.replaceAll(WORKED_OUT, "")));
    if (end && (mayBeFolder || path.includes("/")) && found.names.has(end)) found.ends.add(end);
  }
  for (const { language, code } of cells) {
    const quoted = [...code.matchAll(QUOTED)].map(({ 0: literal, index }) => ({
      text: literal.slice(1, -1),
      isKey:
        /[\w)\]}]\[$/.test(code.slice(Math.max(0, index - 2), index)) || code[index + literal.length] === ":",
    }));
    const isShell = language === "bash" || /^%%(bash|sh|script)/.test(code);
    const commands = (isShell ? [code] : (code.match(COMMAND_LINE) ?? [])).flatMap(wordsOf);
    const inStrings = quoted.flatMap(({ text }) => wordsOf(text));
    // A column's name or a word of a sentence must not bring a whole folder.
    for (const { text, isKey } of quoted) notePath(text, !isKey);
    for (const word of inStrings) notePath(word, false);
    for (const word of commands) notePath(word, true);
    const words = [...commands, ...inStrings];
    for (const line of code.match(IMPORT_LINE) ?? [])
      for (const name of line.match(/[\p{L}\d_]+/gu) ?? []) found.names.add(name);
    if (WALKS.test(code)) found.patterns.add("**");
    if (RUNS_SCRIPTS.test(language === "python3" ? (code.match(COMMAND_LINE) ?? []).join("\n") : code))
      npm.add("*");
    if (language !== "python3")
      for (const [name] of words.flatMap((word) => [...word.matchAll(/^(@[\w.-]+\/)?\w[\w.-]*/g)]))
        npm.add(name);
  }
  return { names: [...found.names], ends: [...found.ends], patterns: [...found.patterns], npm: [...npm] };
}

/** Whether a name fits a pattern, in which only `*` is special. */
export function fits(name: string, pattern: string): boolean {
  const [first = "", ...pieces] = pattern.split("*");
  let at = name.startsWith(first) ? first.length : -1;
  for (const [index, piece] of pieces.entries()) {
    if (at < 0) break;
    if (index === pieces.length - 1) return name.endsWith(piece) && name.length - piece.length >= at;
    const found = name.indexOf(piece, at);
    at = found < 0 ? -1 : found + piece.length;
  }
  return at === name.length;
}
