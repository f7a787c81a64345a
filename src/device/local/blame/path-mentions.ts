const MOST_MENTIONS = 50;
const QUOTED = /(?<!\w)['"‘`]([^'"’`\n]{1,1000})['"’`]/g;
// As in `cat: my file: No such file`, where only the colons tell where a name ends.
const BETWEEN_COLONS = /(?<=: )([^:'"‘\n]{1,1000})(?=: )/g;
const BARE = /(?<![^\s=(<>])(?:~|\$HOME|\$\{HOME\})?\/(?:\\ |[^\s'"`:;,()<>|]){1,1000}/g;
const FROM_HOME = /\bhome(?:dir)?\(\)\s*[/,]\s*['"]([^'"\n]{1,1000})['"]/g;

/** The paths that an error message may be about. */
export function pathsInMessage(line: string): string[] {
  const quoted = groups(line, QUOTED).filter((text) => !/^E[A-Z]+$/.test(text));
  const named = groups(line, BETWEEN_COLONS).filter(
    (text) => /[/.]/.test(text) && !/^line \d|^\/dev\/fd/.test(text),
  );
  return tidy([...quoted, ...(quoted.length > 0 ? [] : named), ...bare(line)]);
}

/** Only absolute ones, since a relative path lies in the workdir. */
export function pathsInCode(code: string, project: string | null): string[] {
  const text = project ? code.replace(/\$PROJECT\b|\$\{PROJECT\}/g, () => project) : code;
  const quoted = groups(text, QUOTED).map((path) => path.replace(/^(sqlite:\/\/\/|file:\/\/)/, ""));
  const fromHome = groups(text, FROM_HOME).map((path) => `~/${path}`);
  return tidy([...quoted, ...fromHome, ...bare(text)]).filter((path) => /^~?\/./.test(path));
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
