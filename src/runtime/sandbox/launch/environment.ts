import { availableParallelism } from "node:os";
import { dirname, join, relative } from "node:path";
import { isWithin, namesIn } from "../../../core/paths.ts";
import { SYSTEM_PATH } from "../../../core/supplied.ts";
import type { SessionRecord } from "../../../device/device.ts";
import { OUR_PREFIX } from "../../../infra/files/folder.ts";
import { PRIVATE_HOME } from "../../../snapshots/temp-files.ts";
import type { SessionFolder } from "../../files/session-folder.ts";
import { PYTHON_FOLDER } from "../../packages/listing.ts";
import type { Toolchains } from "../../programs/toolchains.ts";
import { shortTemp } from "./short-temp.ts";

/** The variables that code starts with. None is inherited, since the server's own environment holds the client's API keys. */
export function environmentFor(
  session: SessionRecord,
  folder: SessionFolder,
  temp: string,
  toolchains: Toolchains,
  packageManagers: string[],
): Record<string, string> {
  const { interpreter, project, limits } = session;
  const view = viewShownAsProject(session, folder);
  // Each BLAS thread reserves about 140 MB, which counts against the memory limit.
  const threads = String(
    Math.max(1, Math.min(availableParallelism(), 32, Math.floor(limits.memory_mb / 1024))),
  );
  const programs = [
    join(folder.workdir, "node_modules/.bin"),
    join(folder.workdir, ...PYTHON_FOLDER, "bin"),
    dirname(interpreter.path),
    ...(project && !view ? [join(project, "node_modules/.bin")] : []),
    ...Object.values(toolchains).flatMap((tool) =>
      tool && !SYSTEM_PATH.includes(dirname(tool)) ? [dirname(tool)] : [],
    ),
    ...SYSTEM_PATH,
    // Last, since the other programs in their folders stay closed.
    ...packageManagers.map(dirname),
  ];
  return {
    PATH: [...new Set(programs)].join(":"),
    HOME: join(temp, PRIVATE_HOME),
    TMPDIR: shortTemp(temp),
    LANG: "C.UTF-8",
    TERM: "dumb",
    NO_COLOR: "1",
    // Wide enough for pandas to show a table's columns, and not "...".
    COLUMNS: "160",
    PYTHONUNBUFFERED: "1",
    // With one seed everywhere, a string's hash stays the same in every later worker, fork and import of a session.
    PYTHONHASHSEED: "1",
    MPLBACKEND: "Agg",
    OPENBLAS_NUM_THREADS: threads,
    OMP_NUM_THREADS: threads,
    // Go would otherwise try to download the version that a go.mod names.
    GOTOOLCHAIN: "local",
    // Git gives up on a file in /etc that it may not read, and at the edge of the project's mount.
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_ATTR_NOSYSTEM: "1",
    GIT_DISCOVERY_ACROSS_FILESYSTEM: "1",
    // The home may lie in a repository, which is not the workdir's.
    GIT_CEILING_DIRECTORIES: folder.path,
    ...(process.platform === "darwin" && forMacOS(temp)),
    ...(project && { PROJECT: view ?? project }),
    ...(project && view && { SESSION_REAL_PROJECT: project }),
    ...(interpreter.userBase && { PYTHONUSERBASE: interpreter.userBase }),
  };
}

function forMacOS(temp: string): Record<string, string> {
  return {
    LANG: "en_US.UTF-8",
    // xcrun's cache names the programs that git and cc stand for, so code must not write the person's own.
    xcrun_db: join(temp, `${OUR_PREFIX}xcrun`),
    // Variables are saved by a fork, in which Objective-C would abort, and the system's SQLite crash as it logs.
    OBJC_DISABLE_INITIALIZE_FORK_SAFETY: "YES",
    OS_ACTIVITY_MODE: "disable",
  };
}

/** The workdir, if `$PROJECT` names it. A project that is granted whole for writing is the real one by that name too. */
export function viewShownAsProject(
  { hasView, project, grants }: SessionRecord,
  folder: SessionFolder,
): string | undefined {
  const isPrivate = hasView && project && !grants.write.some((granted) => isWithin(project, granted));
  return isPrivate ? folder.workdir : undefined;
}

/** Code has a private `~`. These links, by their path in it, make `~/Downloads` mean what it does outside. */
export function homeLinks({ grants, userHome }: SessionRecord): Record<string, string> {
  const names = [...grants.read, ...grants.write].flatMap((path) => {
    if (isWithin(userHome, path)) return namesIn(userHome).filter((name) => !name.startsWith("."));
    if (!isWithin(path, userHome)) return [];
    const inHome = relative(userHome, path);
    // Folders such as .cache must stay private and writable around what is granted in them.
    return inHome.startsWith(".") ? [inHome] : inHome.split("/", 1);
  });
  return Object.fromEntries(names.map((name) => [name, join(userHome, name)]));
}
