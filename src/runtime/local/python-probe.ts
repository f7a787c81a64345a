/** Asks an interpreter where its files are. That runs the project's .pth files, so it happens inside a sandbox. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { basename, isAbsolute, join, resolve } from "node:path";
import * as z from "zod";
import { canonical, isFolder, isWithin } from "../../core/paths.ts";
import type { SandboxName } from "../../core/settings/settings.ts";
import { SYSTEM_PATH } from "../../core/supplied.ts";
import { MB } from "../../core/text.ts";
import { within } from "../../core/timing.ts";
import type { Interpreter } from "../../device/device.ts";
import { kill } from "../../infra/processes/processes.ts";
import { isLinkTree, isPackagesFolder, pathsNamedIn, sourcesBehind } from "../python/import-paths.ts";
import {
  environmentOf,
  installationOf,
  isScript,
  PYTHON_NAME,
  pythonsNamedIn,
} from "../python/installations.ts";
import {
  type ReadablePaths,
  type ReportedPaths,
  readablePaths,
  type UserFolders,
} from "../python/readable-paths.ts";
import type { Chosen, TrustedPythons } from "../python/trusted-pythons.ts";
import { BACK_ENDS } from "../sandbox/back-ends/registry.ts";
import { isVisible, policyOf, ruleOver } from "../sandbox/policy/policy.ts";
import { SecretSearch } from "../sandbox/policy/secret-search.ts";

const PROBE_MS = 20_000;
const LAST_OUTPUT_MS = 1000;
/** A .pth file in a folder that one round has found can lead the next to more. */
const MOST_ROUNDS = 3;

const IN_FOLDER = ["/bin/sh", "-c", 'cd "$0" && exec "$@"'];

const path = z.string().regex(/^[^\0]*$/);
const facts = z.object({
  path,
  version: z.string().regex(/^\d+\.\d+\.\d+$/),
  prefixes: z.array(path).max(4),
  importPaths: z.array(path).max(10_000),
  userBase: path.nullable(),
});

export interface ProbeSetting extends UserFolders {
  sandbox: SandboxName;
  runtime: string;
  allowRead: string[];
}

export async function probe(
  chosen: Chosen,
  setting: ProbeSetting,
  own: TrustedPythons,
): Promise<Interpreter> {
  const inProject =
    setting.project && isScript(chosen.path) ? [join(setting.project, ".venv/bin/python")] : [];
  const commands = [chosen.path, ...inProject].flatMap((one) => [
    one,
    ...pythonsNamedIn(one, setting.userHome),
  ]);
  const guessed = commands.flatMap((one) =>
    [environmentOf(one) ?? [], installationOf(one)?.prefix ?? []].flat(),
  );
  const named: ReportedPaths = { path: chosen.path, prefixes: guessed, importPaths: [] };
  let shown = readablePaths(named, setting, own);
  for (let round = 1; ; round++) {
    const told = await ask(commands, named, shown, setting, own);
    const prefixes = told.prefixes.filter(isAbsolute);
    const importPaths = withPathsNamedThere(told.importPaths);
    const found = readablePaths({ ...named, prefixes: [...guessed, ...prefixes], importPaths }, setting, own);
    const wasShown = (one: string) => foldersToShow(shown).some((open) => isWithin(one, open));
    if (round < MOST_ROUNDS && !foldersToShow(found).every(wasShown)) {
      shown = found;
      continue;
    }
    // A wrapper script is left out of later starts, since it may not hand its process on to Python.
    const isWrapper =
      !installationOf(chosen.path) && isAbsolute(told.path) && PYTHON_NAME.test(basename(told.path));
    const path = isWrapper && installationOf(told.path) ? told.path : chosen.path;
    const userBase = importPaths.some((one) => isWithin(one, told.userBase ?? "\0")) ? told.userBase : null;
    const { version } = told;
    return {
      path,
      realPath: canonical(path),
      isProjects: chosen.isProjects,
      version,
      prefixes,
      importPaths,
      userBase,
    };
  }
}

/** Source folders are left out, since the probe's sandbox would not hide the secrets beside them. */
function foldersToShow({ interpreter, packages }: ReadablePaths): string[] {
  return [...interpreter, ...packages.filter(isPackagesFolder)];
}

function withPathsNamedThere(importPaths: string[]): string[] {
  const direct = importPaths.filter(isAbsolute).map((one) => resolve(one));
  const named = [
    ...direct,
    ...direct.filter((one) => isPackagesFolder(canonical(one))).flatMap(pathsNamedIn),
  ];
  const linked = named.filter((one) => isLinkTree(one) && isFolder(one)).flatMap(sourcesBehind);
  return [...new Set([...named, ...linked])].filter(existsSync);
}

async function ask(
  commands: string[],
  named: ReportedPaths,
  shown: ReadablePaths,
  setting: ProbeSetting,
  own: TrustedPythons,
): Promise<z.infer<typeof facts>> {
  const { sandbox, runtime, userHome, privateFolders } = setting;
  // A wrapper script may use any of the project's files, also by a relative path.
  const project = installationOf(named.path) ? null : setting.project;
  const backEnd = BACK_ENDS[sandbox];
  // This sandbox's rules must all fit on its command line.
  const search = new SecretSearch(
    { ...setting, project, prefixes: named.prefixes, mostHidden: 500 },
    backEnd,
  );
  await search.refresh([]);
  const secrets = search.find();
  search.close();
  const policy = policyOf({
    userHome,
    read: [runtime, ...(project ? [project] : []), ...setting.allowRead],
    programs: foldersToShow(shown),
    unresolved: [...commands, ...shown.unresolved],
    privateFolders,
    secrets,
  });
  const replacedFiles = secrets.covered.filter(({ path }) => isVisible(ruleOver(policy.rules, path)));
  const { wrapper } = backEnd.launch(policy, { pythons: own, runtime, replacedFiles });
  const { PYTHONUSERBASE } = process.env;
  const env = { PATH: SYSTEM_PATH.join(":"), HOME: userHome, LANG: "C.UTF-8", PYTHONUSERBASE };
  const output = await outputOf(
    [
      ...wrapper,
      ...(project ? [...IN_FOLDER, project] : []),
      named.path,
      "-E",
      "-B",
      join(runtime, "probe.py"),
    ],
    env,
  );
  const told = facts.safeParse(JSON.parse(/^\{.*\}$/m.exec(output.split("\n").at(-1) ?? "")?.[0] ?? "null"));
  if (!told.success) throw new Error("it did not answer as Python does");
  return told.data;
}

/** Runs a command, and does not wait for a child that it leaves behind with its output open. */
async function outputOf([program = "", ...args]: string[], env: NodeJS.ProcessEnv): Promise<string> {
  const child = spawn(program, args, { cwd: "/", env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  const said = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].setEncoding("utf8").on("data", (text: string) => {
      said[stream] = (said[stream] + text).slice(-4 * MB);
    });
  }
  const closed = new Promise((resolve) => child.on("close", resolve));
  const exit = await within(PROBE_MS, once(child, "exit"));
  // Landlock's wrapper ends every descendant when it is asked to stop.
  if (!exit) child.kill("SIGTERM");
  await within(LAST_OUTPUT_MS, closed);
  if (child.pid) kill(-child.pid);
  child.stdout.destroy();
  child.stderr.destroy();
  if (!exit) throw new Error(`it did not start within ${PROBE_MS / 1000} seconds`);
  if (exit[0] !== 0) throw new Error(said.stderr.trim().split("\n").at(-1) || "it gave no reason");
  return said.stdout.trimEnd();
}
