/** Explains what the search for secrets has closed, whether code asked for it in the view or by its real path. */
import { existsSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { canonical, isSocket, isWithin } from "../../core/paths.ts";
import type { Blocked } from "../../device/device.ts";
import { processTable } from "../../infra/processes/processes.ts";
import { allowCommand } from "../grants/grants.ts";
import { isVisible, ruleOver } from "../sandbox/policy/policy.ts";
import { type Evidence, linesMatching } from "./evidence.ts";
import { pathsInMessage } from "./path-mentions.ts";

const REFUSAL =
  /no such file|ENOENT|not ?found|permission denied|EACCES|not permitted|not exist|(can ?not|can't|could not|unable to|failed to) (open|access|stat|find|read|load|connect)|connection refused|ECONNREFUSED/i;
// These libraries find no file in silence, and the code then misses a variable.
const LOADS_DOTENV = /\b(load_dotenv|dotenv_values)\(|dotenv\/config|dotenv['"]?\)?\.config\(/;
const NO_LIBRARY = /No module named|Cannot find (module|package)/;
// These give an empty answer, and no error.
const LOOKING = /(exists|is_?file)(Sync)?\(|(\[|\btest) (! )?-[efrs] /i;
const DENIED = /permission denied|EACCES|not permitted/i;
const WORD = /[^\s'"`=(),;:<>|+[\]{}$]*[./][^\s'"`=(),;:<>|+[\]{}$]+/g;
const MOST_WORDS = 200;
const ENTERS = /\b(?:cd|pushd|chdir|cwd|--prefix)[ (=:]+['"]?([^\s'";&|)]{1,1000})/g;
const MOST_FOLDERS = 8;

export function blockedSecret(evidence: Evidence): Blocked | undefined {
  const { code, output, isRemote } = evidence;
  if (isRemote) return undefined;
  const lines = linesMatching(output, REFUSAL);
  const named = lines.flatMap(pathsInMessage);
  // A refused connection names no path.
  const isInCode = (lines.length > 0 && named.length === 0) || LOOKING.test(code);
  const inCode = isInCode ? (code.match(WORD) ?? []).slice(0, MOST_WORDS) : [];
  const implied = LOADS_DOTENV.test(code) && !NO_LIBRARY.test(output) ? [".env"] : [];
  const mentions = new Set([...named, ...inCode, ...implied]);
  const starts = mentions.size > 0 ? whereCodeStood(evidence) : [];
  for (const mention of mentions) {
    for (const path of new Set(starts.flatMap((start) => realPathsOf(mention, start, evidence)))) {
      const blocked = explain(path, evidence);
      if (blocked) return blocked;
    }
  }
  return undefined;
}

/** The folders from which a relative name may have been meant, the likeliest first. */
function whereCodeStood({ code, folder, sandbox }: Evidence): string[] {
  const standing = processTable.foldersOf(sandbox.processes().map(({ pid }) => pid));
  const inside = standing.filter((path) => path.startsWith(`${folder.workdir}/`));
  // A subshell or a child has ended by now, so only the code tells where it went.
  const entered = [...code.matchAll(ENTERS)].map(([, path = ""]) =>
    resolve(folder.workdir, path.replace(/^\$\{?PROJECT\}?/, ".")),
  );
  return [...[...new Set([...entered.reverse(), ...inside])].slice(0, MOST_FOLDERS), folder.workdir];
}

/** For a variable that is missing: a script that loads it from a hidden .env finds no file, and does not say so. */
export function hiddenDotenv(evidence: Evidence): string | undefined {
  if (evidence.isRemote) return undefined;
  return whereCodeStood(evidence)
    .flatMap((start) => realPathsOf(".env", start, evidence))
    .find((path) => ruleOver(evidence.sandbox.plan.policy.rules, path)?.why === "secret");
}

/** What a mention may stand for outside the session's own files. */
function realPathsOf(mention: string, start: string, { session, folder }: Evidence): string[] {
  const { project, hasView } = session;
  const path = canonical(resolve(start, mention));
  if (!isWithin(path, folder.workdir)) {
    // As in `os.environ["PROJECT"] + "/.env"`.
    return project && !existsSync(path) ? [canonical(join(project, mention))] : [path];
  }
  if (!project || existsSync(path) || !(hasView || !mention.startsWith("/"))) return [];
  return [canonical(join(project, relative(folder.workdir, path)))];
}

function explain(path: string, { session, sandbox, output }: Evidence): Blocked | undefined {
  if (!existsSync(path)) return undefined;
  const rule = ruleOver(sandbox.plan.policy.rules, path);
  const ask = (kind: "read" | "write", what: string) =>
    `Ask the person to run: ${allowCommand(kind, what, session.project)}`;
  const isInView = session.hasView && session.project && isWithin(path, session.project);
  const absent = isInView ? ", so the workdir does not show it" : "";
  switch (rule?.why) {
    case "secret":
      return {
        what: `${path}, which exists but is hidden because it may hold secrets${absent}`,
        remedy: ask("read", path),
      };
    case "login":
      return {
        what: `${path}, which is hidden because it holds a login`,
        remedy: "Use git's own commands, which get a copy without the login.",
      };
    case "socket":
      return {
        what: `${path}, which is a socket or pipe of a program outside${absent}`,
        remedy: ask("read", path),
      };
    case "unsearched":
      return {
        what: `${path}, which is closed because the search for secrets could not cover ${rule.path}`,
        remedy: `${ask("read", rule.path)}\nThat also opens any secrets in it.`,
      };
  }
  if (rule?.access === "read" && !sandbox.backEnd.hasOwnFileSystem && isSocket(path))
    return {
      what: `${path}, which is a socket of a program outside${absent}`,
      remedy: ask("write", dirname(path)),
    };
  if (!isVisible(rule) || !DENIED.test(output) || sandbox.plan.reach?.()(path) !== "closed") return undefined;
  sandbox.refusedNewFile = path;
  return {
    what: `${path}, which was made or replaced beside a secret file after the sandbox started`,
    remedy:
      "Run it again. The next run gets a new sandbox, which keeps the variables and ends the processes that code has started.",
  };
}
