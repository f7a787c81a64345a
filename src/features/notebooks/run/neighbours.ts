/** Gathers the files around a person's notebook that its cells need, laid out as they are on the disk. */
import {
  constants,
  copyFileSync,
  existsSync,
  linkSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  statSync,
} from "node:fs";
import { dirname, extname, join, parse, relative, resolve } from "node:path";
import { attempt } from "../../../core/errors.ts";
import { entriesOf, isWithin } from "../../../core/paths.ts";
import { isSecretFile, SECRET_FOLDER } from "../../../infra/secrets/secret-files.ts";
import { fits, mentionsIn, UNNAMED_FILES } from "../setup/mentions.ts";
import type { Notebook } from "./reader.ts";

const NEVER = /^(node_modules|site-packages|__pycache__|\.git|\.ipynb_checkpoints)$/;
const CODE = [".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".json", ".toml", ".yaml", ".yml"];
const GOES_UP = /(?<![\w.])\.\.(?:\/\.\.|["'], *["']\.\.)*(?=[/"'\s]|$)|(?:\.parent\b)+/g;
/** A notebook may be a stranger's, and must not bring just any file of the machine into its sandbox. */
const MOST_STEPS_UP = 2; // @limit notebookStepsUp

export interface Neighbours {
  /** The notebook's own folder, relative to the top of the copy. */
  start: string;
  files: number;
  /** The files that a cell names, and that were not copied. */
  withheld: string[];
}

/**
 * Outside the project only what the cells name is taken, since the folder may be ~/Downloads. Inside it, where a
 * session may read everything, the small files of the notebook's folder are taken too.
 */
export function gatherNeighbours(
  folder: string,
  { language, cells }: Notebook,
  { project, closed }: { project: string | null; closed: string[] },
  into: string,
): Neighbours {
  const inProject = project !== null && isWithin(folder, project);
  const steps = cells
    .flatMap(({ code }) => code.match(GOES_UP) ?? [])
    .map((up) => up.match(/\.\.|parent/g)?.length ?? 0);
  const highest = resolve(
    folder,
    "../".repeat(Math.min(inProject ? Infinity : MOST_STEPS_UP, Math.max(0, ...new Set(steps)))),
  );
  const top = inProject && !isWithin(highest, project) ? project : highest;
  const start = relative(top, folder);
  const texts: { language: string; code: string }[] = cells.map(({ code }) => ({ language, code }));
  const [taken, withheld] = [new Set<string>(), new Set<string>()];
  let room = UNNAMED_FILES.bytes;

  function take(path: string, isNamed: boolean): void {
    const real = attempt(() => realpathSync(path));
    const stats = real === undefined ? undefined : statSync(real);
    if (!real || !stats?.isFile() || taken.has(path)) return;
    if (!isNamed && (stats.size > Math.min(room, UNNAMED_FILES.each) || taken.size >= UNNAMED_FILES.files))
      return;
    const isSecret = [path, real].some((one) => isSecretFile(one, parse(one).base));
    if (isSecret || !isOpen(real) || !attempt(() => place(real, join(into, relative(top, path))))) {
      if (isNamed) withheld.add(relative(folder, path));
      return;
    }
    taken.add(path);
    if (!isNamed) room -= stats.size;
    if (CODE.includes(extname(path)) && stats.size <= UNNAMED_FILES.each && isNamed)
      texts.push({
        language: extname(path) === ".sh" ? "bash" : "python3",
        code: readFileSync(real, "utf8"),
      });
  }

  /** A link may lead no further than the notebook's cells could reach by themselves. */
  function isOpen(real: string): boolean {
    const isNear = isWithin(real, top) || (inProject && isWithin(real, project));
    const isClosed = closed.some((one) => isWithin(real, one) && !isWithin(folder, one));
    const isHidden = !inProject && /(^|\/)\.[^./]/.test(relative(folder, real));
    return isNear && !isClosed && !isHidden && !real.split("/").some((part) => SECRET_FOLDER.test(part));
  }

  function search(takesUnnamed: boolean): void {
    const mentions = mentionsIn(texts);
    const [names, ends] = [new Set(mentions.names), new Set(mentions.ends)];
    const patterns = mentions.patterns.filter((pattern) => pattern !== "**");
    const isNamed = (name: string) =>
      names.has(name) ||
      (CODE.includes(extname(name)) && names.has(parse(name).name)) ||
      patterns.some((one) => fits(name, one));
    const queue = [{ path: top, isWhole: false }];
    const seen = new Set<string>();
    for (const { path, isWhole } of queue) {
      const real = realpathSync(path);
      if (!isOpen(real) || seen.has(real) || existsSync(join(path, "pyvenv.cfg"))) continue;
      if (seen.add(real).size > UNNAMED_FILES.files) break;
      mkdirSync(join(into, relative(top, path)), { recursive: true });
      const entries = entriesOf(path).filter(({ name }) => !NEVER.test(name));
      const takesAll = isWhole && !entries.some(({ name }) => isNamed(name));
      for (const { name } of entries) {
        const inner = join(path, name);
        const isSpare = takesUnnamed && isWithin(inner, folder);
        if (attempt(() => statSync(inner).isDirectory())) {
          if (takesAll || isSpare || isNamed(name) || isWithin(folder, inner))
            queue.push({ path: inner, isWhole: takesAll || (ends.has(name) && !isWithin(folder, inner)) });
        } else if (takesAll || isNamed(name) || name === "__init__.py") take(inner, true);
        else if (isSpare) take(inner, false);
      }
    }
  }

  // A module that was taken may name further files.
  for (let known = 0; known < texts.length; ) {
    known = texts.length;
    search(false);
  }
  if (inProject) search(true);
  mkdirSync(join(into, start), { recursive: true });
  return { start, files: taken.size, withheld: [...withheld] };
}

/** The file is only read from here, so a hard link does where the disk allows one. */
function place(source: string, target: string): true {
  mkdirSync(dirname(target), { recursive: true });
  if (!attempt(() => linkSync(source, target) ?? true))
    copyFileSync(source, target, constants.COPYFILE_FICLONE);
  return true;
}
