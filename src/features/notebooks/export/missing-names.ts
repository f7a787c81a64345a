/**
 * A Python run that is only text may have set names before it was stopped, and later runs may use them. This follows
 * such names by the look of the code, so that a cell which lacks one does not stop the export.
 */
const IMPORT = /(?:^|; *)((?:from [\w.]+ )?import [\w., ]+)(?=;|#|$)/gm;
const BINDS =
  /(?:^[ \t]*|; *)(?:(?:async )?def (\w+)|class (\w+)|for ([\w, ]{1,200}) in |([\w, ]{1,200})(?::[^=\n]{1,80})?=(?!=))|\bas (\w+)/gm;
const NAME = /(?<![\w.])[A-Za-z_]\w*/g;
/** These count by the session's run numbers, which an export does not have. */
const BY_NUMBER = /(?<![\w.])(?:(?:In|Out)\[|_\d+\b)/;

export class MissingNames {
  private readonly known = new Set<string>();
  /** Each missing name, with the import that would give it, if there is one. */
  private readonly missing = new Map<string, string | undefined>();
  private isAnyMissing = false;

  /** `isWhole` is false where the rest of the code is unknown. */
  skip(code: string, isWhole: boolean): void {
    this.isAnyMissing ||= !isWhole;
    for (const [name, statement] of boundBy(code))
      if (!this.known.has(name)) this.missing.set(name, statement);
  }

  /** Gives the imports to repeat before the code, and whether it may lack a name all the same. */
  run(code: string): { imports: string[]; mayLack: boolean } {
    const bound = boundBy(code);
    const read =
      this.missing.size === 0 ? [] : (code.replaceAll(IMPORT, "").replaceAll(BINDS, " ").match(NAME) ?? []);
    const wanted = [...new Set(read)].filter((name) => this.missing.has(name));
    const imports = new Set(wanted.flatMap((name) => this.missing.get(name) ?? []));
    const mayLack = BY_NUMBER.test(code) || wanted.some((name) => !this.missing.get(name));
    for (const name of wanted) if (this.missing.get(name)) bound.set(name, this.missing.get(name));
    for (const [name, statement] of bound) {
      if (mayLack && !statement && !this.known.has(name)) this.missing.set(name, undefined);
      else if (this.known.add(name)) this.missing.delete(name);
    }
    return { imports: [...imports], mayLack: mayLack || this.isAnyMissing };
  }

  restart(): void {
    this.known.clear();
    this.missing.clear();
    this.isAnyMissing = false;
  }
}

function boundBy(code: string): Map<string, string | undefined> {
  const bound = new Map<string, string | undefined>();
  for (const [, ...targets] of code.matchAll(BINDS))
    for (const name of targets.join(" ").match(NAME) ?? []) bound.set(name, undefined);
  for (const [, statement = ""] of code.matchAll(IMPORT)) {
    const at = statement.search(/\bimport /) + "import ".length;
    for (const item of statement.slice(at).split(",")) {
      const name = item.split(" as ").at(-1)?.trim().split(".")[0];
      if (name) bound.set(name, statement.slice(0, at) + item.trim());
    }
  }
  return bound;
}
