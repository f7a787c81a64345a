/** What a refusal means in a session whose workdir shows the project. */
import { join, relative, resolve } from "node:path";
import { canonical, isWithin } from "../../core/paths.ts";
import type { Blocked, SessionRecord } from "../../device/device.ts";
import { isPackagesFolder } from "../python/import-paths.ts";
import { type Evidence, linesMatching } from "./evidence.ts";
import { pathsInMessage, quotedIn } from "./path-mentions.ts";

const ON_READ_ONLY_MOUNT =
  /read-?only (file ?system|database)|EROFS|ENOENT\b.*\bmkdir\b|unable to open database/i;
const WITHOUT_MOUNTS = new RegExp(`${ON_READ_ONLY_MOUNT.source}|permission denied|EACCES|not permitted`, "i");
const DROPS_IMPORT_PATH = /\bPYTHONPATH=(?!\S{0,1000}\$\{?PYTHONPATH)/;
// These find Python without the commands in `in_view/`, which put our part of PYTHONPATH back.
const PASSES_OUR_COMMANDS = /\/bin\/(py|coverage|activate)|\b(uv|poetry) run\b/;
const GIT_WOULD_OVERWRITE = /files would be overwritten by \w+:\n((?:\t.+\n)+)/g;
const OF_SQLITE = /read-?only database|unable to open database/i;

/** The real project, if `$PROJECT` names the view and not it. */
export function projectBehindView({ sandbox }: Evidence): string | undefined {
  return sandbox.plan.env.SESSION_REAL_PROJECT;
}

/** The paths, relative to the workdir, at which a write seems to have gone through a link to the read-only project. */
export function writtenThroughLinks(evidence: Evidence): string[] {
  const { code, output, folder, sandbox } = evidence;
  const project = projectBehindView(evidence);
  if (!project) return [];
  const throughLink = (mention: string) => {
    const path = resolve(folder.workdir, mention);
    // DuckDB, Node's loader and Path.resolve follow a link first, and then know only the real path.
    const wasFollowed = isWithin(path, project) && !code.includes(project);
    if (!wasFollowed && !isWithin(path, folder.workdir)) return [];
    const name = relative(isWithin(path, folder.workdir) ? folder.workdir : project, path);
    const real = canonical(join(folder.workdir, name));
    const isGranted = sandbox.granted.grants.write.some((granted) => isWithin(real, granted));
    // A link that code has moved leads to another name in the project.
    const isLinked = isWithin(real, project) && !isWithin(real, folder.workdir);
    return !isGranted && isLinked ? [name] : [];
  };
  // Git takes a link for a changed file, once a checkout or a merge has to replace it.
  const inGitsWay = [...output.matchAll(GIT_WOULD_OVERWRITE)].flatMap(([, lines = ""]) =>
    lines.trim().split("\n\t"),
  );
  const refused = linesMatching(
    output,
    sandbox.backEnd.hasOwnFileSystem ? ON_READ_ONLY_MOUNT : WITHOUT_MOUNTS,
  ).flatMap((line) =>
    // SQLite names no file.
    OF_SQLITE.test(line) ? [...quotedIn(code), ...wordsOfSqlite(code)] : pathsInMessage(line),
  );
  return [...refused, ...inGitsWay].flatMap(throughLink);
}

function wordsOfSqlite(code: string): string[] {
  return code.match(/(?<=\bsqlite3 +|sqlite:\/\/\/)[^\s'"]{1,1000}/g) ?? [];
}

export function madePrivate([first, ...others]: string[]): Blocked {
  const ofPython = first?.includes("/site-packages/")
    ? " Python's cells import the copy after a restart."
    : "";
  return {
    what: `writing through ${first}${others.length > 0 ? ` and ${others.length} more` : ""}, which the workdir had only linked to the read-only project`,
    remedy: `It is now a private copy. Run the code again, and have it open the file anew. No grant is needed.${ofPython}`,
  };
}

/** A copy would go with the run's workdir, so running the code again would not help. */
export function linkedInThrowAway([first]: string[]): Blocked {
  return {
    what: `writing through ${first}, which the workdir only links to the read-only project`,
    remedy:
      "Run it in a session, from session_start, where the link becomes a private copy. No grant is needed.",
  };
}

export function stillLinked(path: string): Blocked {
  return {
    what: `writing ${path}, which the workdir links to the read-only project and could not copy`,
    remedy: "Write to another name, or remove the link first if its content is not needed.",
  };
}

/** For a connection that an earlier run made, whose file the code does not name. */
export function linkedDatabase(evidence: Evidence): Blocked | undefined {
  const isRefused =
    evidence.hasLinkedFiles && evidence.hasFailed && /readonly database/.test(evidence.output);
  if (!isRefused || evidence.code.includes("mode=ro")) return undefined;
  return {
    what: "writing a database. The workdir only links to a large one, which stays read-only",
    remedy:
      "Connect again and write in the same run, naming the file there. The workdir then gets a private copy.",
  };
}

/** Python's own words for this name no cause that the code's author could know of. */
export function linkedFolderRemoval(evidence: Evidence): Blocked | undefined {
  const { hasFailed, output, sandbox } = evidence;
  const project = projectBehindView(evidence);
  const hasGrant = project && sandbox.granted.grants.write.some((granted) => isWithin(granted, project));
  if (!hasFailed || !hasGrant || !output.includes("Cannot call rmtree on a symbolic link")) return undefined;
  return {
    what: "removing a link with rmtree. A folder with a write grant is a link to the real one",
    remedy: "Remove what is inside the folder, and keep the folder itself.",
  };
}

/** Says so where a Python that code started may have imported the real project's code, and not the view's. */
export function importsRealProject(
  { interpreter, project }: SessionRecord,
  code: string,
  isRelocated: () => boolean,
): string | undefined {
  const isEditable = (path: string) =>
    project &&
    isWithin(path, project) &&
    !isPackagesFolder(path) &&
    !interpreter.prefixes.some((own) => isWithin(path, own));
  return DROPS_IMPORT_PATH.test(code) &&
    PASSES_OUR_COMMANDS.test(code) &&
    interpreter.importPaths.some(isEditable) &&
    !(project && isWithin(interpreter.path, project) && isRelocated())
    ? "With PYTHONPATH replaced, the editable install leads to the real project, without this session's changes. Add to it instead: PYTHONPATH=DIR:$PYTHONPATH."
    : undefined;
}
