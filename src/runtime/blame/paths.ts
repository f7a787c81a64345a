import { accessSync, constants, existsSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { canonical, expandTilde, isFolder, isWithin } from "../../core/paths.ts";
import type { Blocked } from "../../device/device.ts";
import { allowCommand } from "../grants/grants.ts";
import { isVisible, ruleOver } from "../sandbox/policy/policy.ts";
import { type Evidence, linesMatching } from "./evidence.ts";
import { isBeingWritten, pathsInCode, pathsInMessage } from "./path-mentions.ts";
import { projectBehindView } from "./view-paths.ts";

const REFUSAL =
  /no such file|ENOENT|FileNotFound|NoSuchFile|permission denied|EACCES|read-?only (file ?system|database)|EROFS|not permitted|(does not|doesn't|not) exist|non-existent|(can ?not|can't|could not|unable to|failed to) (open|access|stat|find|read|create)|no files found|file not found|returned non-zero exit/i;
const READ_ONLY = /read-?only (file ?system|database)|EROFS/i;
const DENIED = /permission denied|EACCES|not permitted/i;
// Node's recursive mkdir, and git when a branch needs a folder, do not pass on why the folder could not be made.
const FOLDER_NOT_MADE = /(ENOENT|EACCES)\b.*\bmkdir\b|unable to create directory for/;
const MAKES_A_FOLDER = /\b(mkdir|makedirs)\b/;
// Calls that, on a closed path, give an empty answer, and no error.
const LOOKING = /(exists|is_?file|is_?dir|glob|walk)(Sync)?\(|(\[|\btest) (! )?-[defrs] |2> ?\/dev\/null/i;
const SEARCHING_HOME = /\b(find|ls)( -\w+)* (~|"?\$HOME"?)\/?(\s|;|$)/;
const KERNELS_OWN = ["/proc", "/dev", "/sys"];

export function blockedPath(evidence: Evidence): Blocked | undefined {
  const { code, output } = evidence;
  const lines = linesMatching(output, REFUSAL);
  // sqlite's "unable to open database file" names nothing.
  const namesNothing = lines.every((line) => pathsInMessage(line).length === 0);
  const isLooking = LOOKING.test(code);
  const inCode =
    isLooking || lines.length > 0 ? pathsInCode(code, evidence.sandbox.plan.env.PROJECT ?? null) : [];
  for (const line of namesNothing ? lines.slice(0, 2) : lines) {
    for (const mention of namesNothing ? inCode : pathsInMessage(line)) {
      const blocked = judge(mention, line, evidence);
      if (blocked) return blocked;
    }
  }
  return (isLooking ? missedInSilence(inCode, evidence) : undefined) ?? searchedHome(evidence);
}

function searchedHome({ code, session, sandbox }: Evidence): Blocked | undefined {
  if (!SEARCHING_HOME.test(code) || isVisible(ruleOver(sandbox.plan.policy.rules, session.userHome)))
    return undefined;
  return {
    what: `the person's home, ${session.userHome}, of which ~ shows only what is granted`,
    remedy: `Ask the person where the file is, and to run: ${allowCommand("read", "PATH", session.project)}`,
  };
}

function missedInSilence(mentions: string[], evidence: Evidence): Blocked | undefined {
  const { rules } = evidence.sandbox.plan.policy;
  const showsPart = (path: string) => rules.some((rule) => isVisible(rule) && isWithin(rule.path, path));
  const looked = mentions.map((mention) => outsideName(mention, "", evidence));
  return looked.flatMap((path) => (path && !showsPart(path) && closedToReading(path, evidence)) || [])[0];
}

function judge(mention: string, line: string, evidence: Evidence): Blocked | undefined {
  const path = outsideName(mention, line, evidence);
  if (!path) return undefined;
  const rule = ruleOver(evidence.sandbox.plan.policy.rules, canonical(path));
  if (rule?.access === "write") return undefined;
  // Without read-only mounts, a write to a readable folder fails in the same words as any refusal.
  const isRefusedWrite =
    !evidence.sandbox.backEnd.hasOwnFileSystem && rule?.access === "read" && DENIED.test(line);
  if (FOLDER_NOT_MADE.test(line) && !existsSync(path) && isFolder(nearestExisting(path)))
    return mayAccess(nearestExisting(path), constants.W_OK) ? closedToWriting(path, evidence) : undefined;
  if (READ_ONLY.test(line) || (isRefusedWrite && mayAccess(nearestExisting(path), constants.W_OK)))
    return closedToWriting(path, evidence);
  const isNew = !isVisible(rule) && (!existsSync(path) || isFolder(path));
  if (!isNew || !isBeingWritten(path, line, evidence)) return closedToReading(path, evidence);
  return isFolder(path) || isFolder(dirname(path)) ? closedToWriting(path, evidence) : undefined;
}

/** The path on this machine that code meant. Undefined for what is the session's own. */
function outsideName(mention: string, line: string, evidence: Evidence): string | undefined {
  const { session, folder, sandbox } = evidence;
  const privateHome = join(sandbox.plan.temp, ".home");
  const project = projectBehindView(evidence);
  // The view has a copy of most names, so there it is the code that tells where it stood.
  const stoodInProject = project ? evidence.code.includes(project) : /\b(cd|chdir)\b/.test(evidence.code);
  // The workdir is always open, so a relative name was refused in the real project.
  const isRefused =
    READ_ONLY.test(line) ||
    DENIED.test(line) ||
    (FOLDER_NOT_MADE.test(line) && (stoodInProject || mention.startsWith(".git/")));
  const start = isRefused && session.project ? session.project : folder.workdir;
  const path = resolve(start, expandTilde(mention, privateHome));
  const isOwnName =
    !/^[~/]/.test(mention) && start !== folder.workdir && existsSync(join(folder.workdir, mention));
  if (isOwnName && !(project && stoodInProject)) return undefined;
  if (KERNELS_OWN.some((own) => isWithin(path, own))) return undefined;
  const inTemp = isWithin(path, sandbox.plan.temp) ? path.slice(sandbox.plan.temp.length) : undefined;
  const own = inTemp === undefined ? undefined : join(folder.temp, inTemp);
  if (isWithin(path, privateHome)) {
    const isOwn = own && existsSync(own) && isWithin(canonical(own), folder.temp);
    return isOwn ? undefined : join(session.userHome, path.slice(privateHome.length));
  }
  const isMountPoint = sandbox.plan.mountPoints.includes(inTemp?.split("/")[1] ?? "");
  return own && existsSync(own) && !isMountPoint ? undefined : path;
}

function closedToReading(path: string, evidence: Evidence): Blocked | undefined {
  const { session, folder, sandbox } = evidence;
  const { rules, links } = sandbox.plan.policy;
  if (!mayAccess(path, constants.R_OK)) return undefined;
  const real = canonical(path);
  const rule = ruleOver(rules, real);
  const hasWay =
    !sandbox.backEnd.hasOwnFileSystem ||
    isVisible(ruleOver(rules, path)) ||
    links.some((link) => isWithin(path, link.path));
  if (isVisible(rule) && hasWay) return undefined;
  if (isWithin(real, folder.home))
    return { what: `${path}, which is in Sessionwell's own home`, remedy: "It can never be granted." };
  const named = isWithin(path, folder.home) ? real : path;
  const why =
    rule?.access === "hidden_file" ? "is hidden because it may hold secrets" : "is outside the grants";
  return {
    what: `${named}, which exists but ${why}`,
    remedy: `Ask the person to run: ${allowCommand("read", named, session.project)}`,
  };
}

function closedToWriting(refused: string, evidence: Evidence): Blocked {
  const { code, session, folder, sandbox } = evidence;
  // Making a row of folders fails at the first one that is hidden, far above the one that is wanted.
  const wanted = pathsInCode(code, sandbox.plan.env.PROJECT ?? null).find((path) => isWithin(path, refused));
  const path = wanted && isFolder(refused) ? wanted : refused;
  // Git writes all over its folder, so a grant for one part of that would only lead to the next refusal.
  const gits = /^.*?\/\.git(?=\/)/.exec(path)?.[0];
  const isMade = MAKES_A_FOLDER.test(evidence.output);
  const where = canonical(gits ?? folderToGrant(isMade || isFolder(path) ? path : dirname(path), evidence));
  const isSystems =
    isVisible(ruleOver(sandbox.plan.policy.rules, where)) &&
    !sandbox.granted.grants.read.some((granted) => isWithin(where, granted));
  const isTooWide = isWithin(folder.home, where) || isWithin(session.userHome, where);
  const isGrantable = !isSystems && !isTooWide && !isWithin(where, folder.home);
  const project = projectBehindView(evidence);
  if (project && isWithin(path, project)) {
    const instead = gits
      ? "Run git in the workdir ($PROJECT), which has a private repository."
      : `Use the relative path ${relative(project, path) || "."}: the workdir ($PROJECT) shows the project's files, and code may change them there, privately.`;
    const grant = `\nOnly if the real one must change at once, ask the person to run: ${allowCommand("write", where, session.project)}`;
    return {
      what: `writing ${path}, in the real project, which is read-only`,
      remedy: instead + (isGrantable ? grant : ""),
    };
  }
  const copy = `sessionwell cp ${session.sessionId}:FILE DEST`;
  const inWorkdir = `write it in the workdir${session.throwAway ? " of a session" : `, from where the person can take it with: ${copy}`}`;
  return {
    what: `writing ${path}, which is outside the grants`,
    remedy: isGrantable
      ? `Ask the person to run: ${allowCommand("write", where, session.project)}\nOr ${inWorkdir}`
      : `Instead, ${inWorkdir}`,
  };
}

/** In the project, a folder that is not there yet is granted by itself, so that a build's `dist` does not open the rest. */
function folderToGrant(folder: string, { session }: Evidence): string {
  const existing = nearestExisting(folder);
  const [missing = ""] = relative(existing, folder).split("/");
  const isInProject = session.project !== null && isWithin(existing, session.project);
  // `allow` takes a missing name with an extension for a mistyped file.
  return isInProject && !missing.includes(".", 1) ? join(existing, missing) : existing;
}

function nearestExisting(path: string): string {
  return existsSync(path) ? path : nearestExisting(dirname(path));
}

function mayAccess(path: string, how: number): boolean {
  try {
    accessSync(path, how);
    return true;
  } catch {
    return false;
  }
}

/** For a remote caller. It never looks at the disk, so the answer is the same whether or not the server has such a file. */
export function blockedRemotePath({ output, sandbox }: Evidence): Blocked | undefined {
  const { policy, temp } = sandbox.plan;
  const shown = [...KERNELS_OWN, temp, ...policy.links.map(({ path }) => path)];
  for (const line of linesMatching(output, REFUSAL)) {
    const paths = pathsInMessage(line).flatMap((path) => (path.startsWith("/") ? [resolve(path)] : []));
    for (const path of paths) {
      if (READ_ONLY.test(line))
        return { what: `writing ${path}, which is outside the workdir`, remedy: "Write it in the workdir." };
      if (isVisible(ruleOver(policy.rules, path)) || shown.some((own) => isWithin(path, own))) continue;
      return {
        what: `${path}, which is outside the grants: code runs on the team's server, not on the person's machine`,
        remedy: `Send the file with session_write_file. If it is on the server, its operator can run: ${allowCommand("read", path, null)}`,
      };
    }
  }
  return undefined;
}
