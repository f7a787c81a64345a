/** The `sessionwell` command of an install from npx, which itself leaves none on the PATH. */
import { accessSync, chmodSync, constants, lstatSync, mkdirSync, rmSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { writeWhole } from "../../core/durable.ts";
import { attempt, messageOf } from "../../core/errors.ts";
import { canonical, isWithin, smallText } from "../../core/paths.ts";
import { shellWord } from "../../core/text.ts";
import { isProgram } from "../../runtime/programs/programs.ts";
import { PASSING_FOLDER } from "./launch.ts";
import type { Launch } from "./server-entry.ts";
import type { Outcome } from "./steps.ts";

const NAME = "sessionwell";
const HEADER = "#!/bin/sh\n# Written by `sessionwell setup`. `sessionwell setup --remove` deletes it.\n";
const OWN_FOLDERS = [".local/bin", "bin"];

export interface CommandChange extends Outcome {
  file: string;
  /** What the person must do before they can type the command. */
  next?: string | undefined;
  /** Absent for a removal. */
  script?: string;
}

/** Takes the first folder that the shell searches, and else `~/.local/bin`. Another program's file is never replaced. */
export function planCommand(launch: Launch, userHome: string, env: NodeJS.ProcessEnv): CommandChange {
  const path = typedPath(env);
  const own = OWN_FOLDERS.map((folder) => join(userHome, folder));
  // npm's own commands lie beside Node, so that folder is searched where the others are not, as on a new Mac.
  const besideNode = [dirname(launch.node)].filter((folder) => isPersonal(folder, userHome));
  const isSearched = (file: string) => path.map(canonical).includes(canonical(dirname(file)));
  // Outside the home folder, a script that leads to another home is somebody else's.
  const written = filesIn([...path, ...own]).filter((file) =>
    isWithin(canonical(dirname(file)), userHome) ? isOurs(file) : leadsTo(file, launch.env.SESSIONWELL_HOME),
  );
  const free = filesIn([...own, ...besideNode]).filter((file) => !attempt(() => lstatSync(file)));
  const candidates = [...written, ...free];
  const file = candidates.find(isSearched) ?? candidates[0];
  if (!file) {
    const taken = join(own[0] as string, NAME);
    return {
      file: taken,
      action: "failed",
      error: "Another program has this name.",
      remedy: "Remove it, and run this again.",
    };
  }
  const script = scriptFor(launch);
  const action = !isOurs(file) ? "add" : smallText(file) === script ? "none" : "update";
  const first = filesIn(path).find((one) => isProgram(one) || canonical(one) === canonical(file));
  const steps = [
    first &&
      canonical(first) !== canonical(file) &&
      `Typing ${NAME} runs ${first}, which is another install. Remove it, for example with: npm uninstall -g ${NAME}`,
    !isSearched(file) && howToSearch(dirname(file), env),
  ];
  return { file, action, script, next: steps.filter(Boolean).join("\n") || undefined };
}

/** The commands that lead to this home. */
export function planRemoval(
  home: string,
  node: string,
  userHome: string,
  env: NodeJS.ProcessEnv,
): CommandChange[] {
  const folders = [...typedPath(env), ...OWN_FOLDERS.map((folder) => join(userHome, folder)), dirname(node)];
  return filesIn(folders.map(canonical))
    .filter((file) => leadsTo(file, home))
    .map((file) => ({ file, action: "remove" }));
}

/** Gives an outcome only if it fails. */
export async function changeCommand({ file, script }: CommandChange): Promise<Outcome | undefined> {
  try {
    if (script === undefined) return void rmSync(file, { force: true });
    mkdirSync(dirname(file), { recursive: true });
    await writeWhole(file, script);
    chmodSync(file, 0o755);
    return undefined;
  } catch (error) {
    return {
      action: "failed",
      error: messageOf(error),
      remedy: "Check that you can write its folder, and run this again.",
    };
  }
}

/** A grant must go to the home that the clients use. Once Node has moved, the command can still run `setup`. */
function scriptFor({ node, main, env }: Launch): string {
  return `${HEADER}${homeLine(env.SESSIONWELL_HOME)}node=${shellWord(node)}
[ -x "$node" ] || node=node
exec "$node" ${shellWord(main)} "$@"
`;
}

function homeLine(home: string): string {
  return `[ -n "$SESSIONWELL_HOME" ] || export SESSIONWELL_HOME=${shellWord(home)}\n`;
}

/** The person's PATH, without what npx has put before it. */
function typedPath({ PATH = "" }: NodeJS.ProcessEnv): string[] {
  return PATH.split(":").filter(
    (folder) => isAbsolute(folder) && !/\/node_modules\/(\.bin|npm\/)/.test(folder),
  );
}

function filesIn(folders: string[]): string[] {
  return [...new Set(folders.map((folder) => join(folder, NAME)))];
}

function isOurs(file: string): boolean {
  return smallText(file).startsWith(HEADER);
}

function leadsTo(file: string, home: string): boolean {
  return isOurs(file) && smallText(file).includes(homeLine(home));
}

/** Root owns the system's folders, where a command for one person's home does not belong. */
function isPersonal(folder: string, userHome: string): boolean {
  const uid = process.getuid?.();
  const isOwn = isWithin(folder, userHome) || (uid !== 0 && attempt(() => statSync(folder).uid) === uid);
  const isWritable = attempt(() => accessSync(folder, constants.W_OK) ?? true);
  return isOwn && Boolean(isWritable) && !PASSING_FOLDER.test(`${folder}/`);
}

function howToSearch(folder: string, { SHELL = "" }: NodeJS.ProcessEnv): string {
  // Terminals on macOS start login shells, and bash then reads another file.
  const profiles: Record<string, string> = {
    zsh: "~/.zshrc",
    bash: process.platform === "darwin" ? "~/.bash_profile" : "~/.bashrc",
  };
  const line = shellWord(`export PATH=${shellWord(folder)}:"$PATH"`);
  const step =
    basename(SHELL) === "fish"
      ? `fish_add_path ${shellWord(folder)}`
      : `printf '\\n%s\\n' ${line} >> ${profiles[basename(SHELL)] ?? "~/.profile"}`;
  return `${folder} is not on your PATH. To be able to type ${NAME}, run this and open a new terminal:\n  ${step}`;
}
