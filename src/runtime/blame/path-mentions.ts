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
const COMMENT = /^[ \t]*(#|\/\/).*/gm;

/** The paths that an error message may be about. */
export function pathsInMessage(line: string): string[] {
  const quoted = groups(line.replaceAll("'\\''", "'"), QUOTED).filter((text) => !/^E[A-Z]+$/.test(text));
  const named = groups(line, BETWEEN_COLONS).filter(
    (text) => /[/.]/.test(text) && !/^line \d|^\/dev\/fd/.test(text),
  );
  return tidy([...quoted, ...(quoted.length > 0 ? [] : named), ...bare(line)]);
}

/** Only absolute ones, since a relative path lies in the workdir. */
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
