import { basename } from "node:path";
import type { Evidence } from "./evidence.ts";

const MOST_MENTIONS = 50;
// A quote within a word, as in Tom's, is part of the name.
// The curly quotes are escaped, since a bundle that is all ASCII loads sooner.
const QUOTED = /(?<!\w)['"\u2018`]((?:[^'"\u2019`\n]|(?<=\w)['\u2019](?=\w)){1,1000})['"\u2019`]/g;
// As in `cat: my file: No such file`, where only the colons tell where a name ends.
const BETWEEN_COLONS = /(?<=: )([^:'"\u2018\n]{1,1000})(?=: )/g;
const BARE = /(?<![^\s=(<>])(?:~|\$HOME|\$\{HOME\})?\/(?:\\ |[^\s'"`:;,()<>|]){1,1000}/g;
const HOME_CALL = /(?:Path\.)?\bhome(?:dir)?\(\)|expanduser\(['"]~['"]\)|process\.env\.HOME\b/g;
// Between the parts of `"~" / "Downloads" / "a.csv"`, or of a call to `join`.
const SLASH = /['"]\)? ?\/ ?['"]|['"] ?\+ ?['"]\//g;
const JOIN = /\bjoin\([^\n]{1,1000}/g;
const LOCKED_REF = /cannot lock ref '([^'\0]{1,1000})'/;
const COMMENT = /^[ \t]*(#|\/\/).*/gm;

/** The paths that an error message may be about. */
export function pathsInMessage(line: string): string[] {
  // Git names the ref first, as if it were a path, and then the lock file that it could not make.
  const [, ref] = LOCKED_REF.exec(line) ?? [];
  if (ref) return [/['\s](\/[^']*)\.lock'/.exec(line)?.[1] ?? `.git/${ref}`];
  const quoted = groups(line.replaceAll("'\\''", "'"), QUOTED).filter((text) => !/^E[A-Z]+$/.test(text));
  const named = groups(line, BETWEEN_COLONS).filter(
    (text) => /[/.]/.test(text) && !/^line \d|^\/dev\/fd/.test(text),
  );
  return tidy([...quoted, ...(quoted.length > 0 ? [] : named), ...bare(line)]);
}

/** The absolute paths that code names. Only those matter, since a relative path lies in the workdir. */
export function pathsInCode(code: string, project: string | null): string[] {
  const text = code
    .replace(COMMENT, "")
    .replace(/\$PROJECT\b|\$\{PROJECT\}/g, (name) => project ?? name)
    .replace(HOME_CALL, '"~"')
    .replace(SLASH, "/")
    .replace(JOIN, (call) => call.replace(/['"], ?(?=['"])./g, "/"));
  const quoted = groups(text, QUOTED).map((path) =>
    path.replace(/^(?:sqlite:\/\/\/|file:(?:\/\/)?)([^?]*).*/, "$1"),
  );
  return tidy([...quoted, ...bare(text)]).filter((path) => /^~?\/./.test(path));
}

export function quotedIn(code: string): string[] {
  return tidy(groups(code, QUOTED));
}

function groups(text: string, pattern: RegExp): string[] {
  return [...text.matchAll(pattern)].flatMap(([, group]) => group ?? []);
}

function bare(text: string): string[] {
  return [...text.matchAll(BARE)].map(([path]) => path.replaceAll("\\ ", " ").replace(/\.$/, ""));
}

/** A pattern stands for the folder that it searches. */
function tidy(mentions: string[]): string[] {
  const paths = mentions.map((path) =>
    path.replace(/^(\$HOME\b|\$\{HOME\})/, "~").replace(/\/[^/]*\*.*$/, ""),
  );
  return [...new Set(paths)].filter((path) => path && !path.includes("\0")).slice(0, MOST_MENTIONS);
}

const NEARBY = 300;
const MOST_USES = 20;
const WRITER =
  "(?:write_(?:text|bytes|csv|parquet)|(?:write|append)File(?:Sync)?|createWriteStream|save(?:fig|txt|z)?|to_(?:csv|excel|parquet|json|html|markdown|pickle)|mkdir(?:Sync)?|makedirs|touch)";
const MODE = String.raw`,\s*(?:mode=)?['"][wax][bt+]{0,2}['"]`;
const SAYS_SO = /(can ?not|can't|could not|unable to|failed to) (create|save|write|touch)|^tee:|for writing/i;
const IN_A_WRITER = new RegExp(
  String.raw`^ +(?:File "(?!<cell).*, in |at (?:async )?(?:\w+\.)*)${WRITER}\b`,
  "m",
);
const BEFORE_TARGET = new RegExp(
  String.raw`(?:(?<![=-])>\s*(?:\\ |[^\s;|<>])*|>\s*["'][^"'\n]*|\b${WRITER}\([^(),\n]*)$`,
);
const AFTER_TARGET = new RegExp(String.raw`^['"]\)*(?:${MODE}|\.(?:write_text|write_bytes|mkdir|touch)\()`);

/**
 * A new file in a closed folder fails in the same words as a missing one, so the code has to tell.
 * Only what is done to this very path counts: most lines that read one file also write another.
 */
export function isBeingWritten(path: string, line: string, { code, output }: Evidence): boolean {
  if (SAYS_SO.test(line) || IN_A_WRITER.test(output)) return true;
  const pieces = code.split(basename(path), MOST_USES);
  const isTarget = (after: string, index: number) =>
    BEFORE_TARGET.test(pieces[index]?.slice(-NEARBY) ?? "") || AFTER_TARGET.test(after);
  if (pieces.slice(1).some(isTarget)) return true;
  const failedAt = output.split("\n").findLast((text) => /^ +\S/.test(text) && /\bopen\(/.test(text));
  const opens = failedAt?.split(/\bopen\(/).slice(1) ?? [];
  return opens.length > 0 && opens.every((call) => new RegExp(MODE).test(call));
}
