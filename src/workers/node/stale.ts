import { readFileSync, realpathSync, statSync, watch } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { attempt } from "../../core/errors.ts";
import { nextTurn } from "./channel.ts";
import { digestOf } from "./saving/fingerprints.ts";
import { withoutEdition } from "./saving/format.ts";

// Without watching, 500 imported files add 1.9 ms to every run, which nearly doubles a warm call. A few cost nothing.
const WATCH_FROM_FILES = 20;
// Events miss what another machine writes to a shared folder.
const TRUST_EVENTS_MS = 1000;
const IMPORTED = /\b(?:from|import\s*\(?)\s*(["'`])([^"'`\n]{1,500})\1/g;
const TYPES_ONLY = /\b(?:import|export)\s+type\s+(?:\{[^{}]*\}|[\w$]+|\*\s*as\s+[\w$]+)\s*from\b/g;
// Bound now, since a cell may stop the clock.
const { uptime } = process;
const now = () => uptime() * 1000;

interface Source {
  stamp: string | undefined;
  content: Buffer | undefined;
  differs: boolean;
  digest?: string;
  /** Where it came among the files that were loaded. */
  place: number;
  /** The file's stamp when the loaded code was found out of date, by its own edit or that of a file it imports. */
  outdatedAt?: string;
}

/** Tells which imported files of the user's have changed on disk since. */
export class StaleModules {
  /** How many times a file has been loaded. */
  mark = 0;
  private readonly projects = [process.env.PROJECT, process.env.SESSION_REAL_PROJECT];
  private readonly sources = new Map<string, Source>();
  private readonly watched = new Set<string>();
  /** The file of each script by the inspector's id, once a file of the user's has been imported. */
  readonly files = new Map<string, string>();
  private changed: string[] = [];
  private isListening = false;
  // On other systems, file events come too late to be trusted.
  private canWatch = process.platform === "linux";
  private trustedUntil = 0;

  constructor(
    private readonly require: NodeJS.Require,
    /** Hears of each ES module of the user's, before it runs. */
    private readonly onEsModule: (url: string) => void,
  ) {
    const loadJson = require.extensions[".json"];
    require.extensions[".json"] = (module, path) => {
      loadJson(module, path);
      this.note(path);
    };
  }

  /** Call this before an import. Code that imports only packages never pays for the listening. */
  expect(specifier: string): void {
    if (!this.isListening && this.mayLeadToTheUsers(specifier)) this.listen();
  }

  /** Node keeps the first content of an imported JSON file, and compiles nothing for it. */
  noteJson(url: URL): void {
    const path = attempt(() => realpathSync(url)) ?? "";
    const known = this.sources.get(path);
    if (!known || known.outdatedAt) this.note(path);
  }

  /** The files that have been edited since they were loaded or last taken. A file that is gone stays as loaded. */
  takeEdited(): string[] {
    return [...this.sources].flatMap(([path, source]) => {
      const isStale = hasChanged(path, source) || source.outdatedAt;
      return isStale && source.stamp && source.stamp !== source.outdatedAt ? [path] : [];
    });
  }

  outdate(paths: Set<string>): void {
    for (const [path, source] of this.sources) if (paths.has(path)) source.outdatedAt = source.stamp;
    this.trustedUntil = 0;
  }

  /** What each file held when it was loaded, apart from those that are out of date. */
  contents(): [string, Buffer | undefined][] {
    return [...this.sources].flatMap(([path, { content, outdatedAt }]) =>
      outdatedAt ? [] : [[path, content]],
    );
  }

  wasLoadedBy(mark: number, path: string): boolean {
    const source = this.sources.get(path);
    return source !== undefined && source.place <= mark && !source.outdatedAt;
  }

  /** `held` are the files of which a cell still has an old module. */
  async paths(held: string[]): Promise<string[]> {
    const isWatching = this.canWatch && this.sources.size >= WATCH_FROM_FILES;
    // One turn of the event loop lets the events of an edit during the run arrive.
    if (isWatching) await nextTurn();
    if (!isWatching || now() > this.trustedUntil) {
      if (isWatching) for (const path of this.sources.keys()) this.watchFolder(dirname(path));
      this.changed = [...this.sources].flatMap(([path, source]) => (hasChanged(path, source) ? [path] : []));
      this.trustedUntil = now() + TRUST_EVENTS_MS;
    }
    const named = (path: string) => {
      const project = this.projects.find((folder) => folder && path.startsWith(`${folder}/`));
      return project ? path.slice(project.length + 1) : path;
    };
    return [...new Set([...this.changed, ...held])].map(named).sort();
  }

  /** A file that is gone does not count as edited, since scripts are often removed once they have run. */
  list(held: string[]): { path: string; digest: string; isEdited: boolean }[] {
    return [...this.sources].map(([path, source]) => {
      source.digest ??= digestOf(source.content ?? "");
      return {
        path,
        digest: source.digest,
        isEdited: (hasChanged(path, source) || held.includes(path)) && source.stamp !== undefined,
      };
    });
  }

  mayLeadToTheUsers(specifier: string): boolean {
    // With `createRequire`, code can load any file past us.
    if (isBuiltin(specifier)) return /^(node:)?module$/.test(specifier);
    if (/^([./#]|file:)/.test(specifier)) return true;
    // The package's folder is checked too, since `require.resolve` fails on an import-only package.
    const name = specifier.split("/", specifier.startsWith("@") ? 2 : 1).join("/");
    const folders = this.require.resolve.paths(specifier) ?? [];
    const places = folders.map((folder) => attempt(() => realpathSync(join(folder, name))));
    return [attempt(() => this.require.resolve(specifier)), ...places].some((path) => isTheUsers(path ?? ""));
  }

  /** Only the inspector sees every module, of either kind, in every version of Node. */
  private listen(): void {
    this.isListening = true;
    const { Session } = process.getBuiltinModule("node:inspector");
    const session = new Session();
    session.connect();
    session.on("Debugger.scriptParsed", ({ params: { url, scriptId, isModule } }) => {
      const path = url.startsWith("file:") ? (attempt(() => fileURLToPath(url)) ?? "") : url;
      if (/^(\/|node:)/.test(path)) this.files.set(scriptId, path);
      this.note(path);
      if (!isModule || !isTheUsers(path)) return;
      for (const specifier of specifiersIn(this.sources.get(path)?.content))
        if (/^\..*\.json$/.test(specifier)) this.noteJson(new URL(specifier, url));
      this.onEsModule(withoutEdition(url));
    });
    session.post("Debugger.enable", { maxScriptsCacheSize: 0 });
    session.post("Debugger.setSkipAllPauses", { skip: true });
    session.post("Debugger.setBreakpointsActive", { active: false });
  }

  private note(path: string): void {
    const stamp = isTheUsers(path) && stampOf(path);
    if (!stamp) return;
    this.sources.set(path, {
      stamp,
      content: attempt(() => readFileSync(path)),
      differs: false,
      place: ++this.mark,
    });
    this.trustedUntil = 0;
  }

  private watchFolder(folder: string): void {
    if (this.watched.has(folder)) return;
    this.watched.add(folder);
    const giveUp = () => {
      this.canWatch = false;
    };
    const distrust = () => {
      this.trustedUntil = 0;
    };
    if (!attempt(() => watch(folder, { persistent: false }, distrust).on("error", giveUp))) giveUp();
  }
}

export function isTheUsers(path: string): boolean {
  return path.startsWith("/") && !path.includes("/node_modules/") && !path.startsWith(`${__dirname}/`);
}

/** What a file's text imports by name. A look-alike in a comment costs only a needless reload. */
export function specifiersIn(content: Buffer | undefined): string[] {
  const text = String(content ?? "").replace(TYPES_ONLY, "");
  return [...new Set([...text.matchAll(IMPORTED)].map(([, , specifier = ""]) => specifier))];
}

function stampOf(path: string): string | undefined {
  const stats = attempt(() => statSync(path));
  return stats && `${stats.ctimeMs} ${stats.size} ${stats.ino}`;
}

/** Compares content, so that saving a file as it was, or undoing an edit, does not count. */
function hasChanged(path: string, source: Source): boolean {
  const stamp = stampOf(path);
  if (stamp !== source.stamp) {
    source.stamp = stamp;
    source.differs = !attempt(() => source.content?.equals(readFileSync(path)));
  }
  return source.differs;
}
