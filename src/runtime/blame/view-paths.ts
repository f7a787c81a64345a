/** What a refusal means in a session whose workdir shows the project. */
import { join, relative, resolve } from "node:path";
import { canonical, isWithin } from "../../core/paths.ts";
import type { Blocked } from "../../device/device.ts";
import { type Evidence, linesMatching } from "./evidence.ts";
import { pathsInMessage, quotedIn } from "./path-mentions.ts";

const REFUSED_WRITE =
  /read-?only (file ?system|database)|EROFS|permission denied|EACCES|ENOENT\b.*\bmkdir\b|unable to open database/i;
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
    // Node follows a package's link before it loads the package, which then knows only its real path.
    const isPackages = isWithin(path, project) && path.includes("/node_modules/") && !code.includes(project);
    if (!isPackages && !isWithin(path, folder.workdir)) return [];
    const name = relative(isWithin(path, folder.workdir) ? folder.workdir : project, path);
    const real = join(project, name);
    const isGranted = sandbox.granted.grants.write.some((granted) => isWithin(real, granted));
    return !isGranted && canonical(join(folder.workdir, name)) === real ? [name] : [];
  };
  return linesMatching(output, REFUSED_WRITE).flatMap((line) =>
    // SQLite names no file.
    (OF_SQLITE.test(line) ? [...quotedIn(code), ...wordsOfSqlite(code)] : pathsInMessage(line)).flatMap(
      throughLink,
    ),
  );
}

function wordsOfSqlite(code: string): string[] {
  return code.match(/(?<=\bsqlite3 +|sqlite:\/\/\/)[^\s'"]{1,1000}/g) ?? [];
}

export function madePrivate([first, ...others]: string[]): Blocked {
  return {
    what: `writing through ${first}${others.length > 0 ? ` and ${others.length} more` : ""}, which the workdir had only linked to the read-only project`,
    remedy:
      "It is now a private copy. Run the code again, and have it open the file anew. No grant is needed.",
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
