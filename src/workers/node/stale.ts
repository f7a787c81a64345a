import { readFileSync, realpathSync, statSync, watch } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { attempt } from "../../core/errors.ts";
import { nextTurn } from "./channel.ts";
import { digestOf } from "./saving/fingerprints.ts";

// Without watching, 500 imported files add 1.9 ms to every run, which nearly doubles a warm call. A few cost nothing.
const WATCH_FROM_FILES = 20;
// Events miss what another machine writes to a shared folder.
const TRUST_EVENTS_MS = 1000;
// Bound now, since a cell may stop the clock.
const { uptime } = process;
const now = () => uptime() * 1000;

interface Source {
  stamp: string | undefined;
  content: Buffer | undefined;
  differs: boolean;
  digest?: string;
}

/** Tells which imported files of the user's have changed on disk since. */
export class StaleModules {
  private readonly prefix = process.env.PROJECT ? `${process.env.PROJECT}/` : "";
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
    const path = fileURLToPath(url);
    if (!this.sources.has(path)) this.note(path);
  }

  async paths(): Promise<string[]> {
    const isWatching = this.canWatch && this.sources.size >= WATCH_FROM_FILES;
    // One turn of the event loop lets the events of an edit during the run arrive.
    if (isWatching) await nextTurn();
    if (!isWatching || now() > this.trustedUntil) {
      if (isWatching) for (const path of this.sources.keys()) this.watchFolder(dirname(path));
      this.changed = [...this.sources].flatMap(([path, source]) => (hasChanged(path, source) ? [path] : []));
      this.trustedUntil = now() + TRUST_EVENTS_MS;
    }
    return this.changed
      .map((path) => (path.startsWith(this.prefix) ? path.slice(this.prefix.length) : path))
      .sort();
  }

  /** A file that is gone does not count as edited, since scripts are often removed once they have run. */
  list(): { path: string; digest: string; isEdited: boolean }[] {
    return [...this.sources].map(([path, source]) => {
      source.digest ??= digestOf(source.content ?? "");
      return {
        path,
        digest: source.digest,
        isEdited: hasChanged(path, source) && source.stamp !== undefined,
      };
    });
  }

  private mayLeadToTheUsers(specifier: string): boolean {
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
      if (isModule && isTheUsers(path)) this.onEsModule(url);
    });
    session.post("Debugger.enable", { maxScriptsCacheSize: 0 });
    session.post("Debugger.setSkipAllPauses", { skip: true });
    session.post("Debugger.setBreakpointsActive", { active: false });
  }

  private note(path: string): void {
    const stamp = isTheUsers(path) && stampOf(path);
    if (!stamp) return;
    this.sources.set(path, { stamp, content: attempt(() => readFileSync(path)), differs: false });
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
