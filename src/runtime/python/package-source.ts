import { type Dirent, existsSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { entriesOf, isFolder, isWithin } from "../../core/paths.ts";

const MODULE = /\.(?:py|pyi|pyc|so)$/;
const SOURCE_NAME = /^(?:src|sources?|lib|py|python)$/i;
const BUILD_FILES = ["pyproject.toml", "setup.py", "setup.cfg"];
/** How far a package's build file may lie above its source, and its modules below. */
const MOST_LEVELS = 3;
const MOST_FOLDERS = 200;

/** Whether a folder or a module is the source of a Python package, by what it holds. The path is free of links. */
export function isPackageSource(path: string, userHome: string): boolean {
  if (!isFolder(path)) {
    const folder = dirname(path);
    return MODULE.test(path) && !isWithin(userHome, folder) && isPackageSource(folder, userHome);
  }
  if (isPackage(path)) return true;
  const isNamedAsSource = hasBuildFile(path) || SOURCE_NAME.test(basename(path));
  const holdsPackage = visibleEntries(path).some((entry) => isPackage(pathOf(entry)));
  if (isUnderBuildFile(path, userHome) && (holdsPackage || (isNamedAsSource && holdsModules(path))))
    return true;
  // Programs keep their settings in hidden folders, and some write them in Python.
  return holdsOnlyModules(path) && !/(?:^|\/)\.[^./]/.test(relative(userHome, path));
}

function isPackage(folder: string): boolean {
  return existsSync(join(folder, "__init__.py"));
}

function hasBuildFile(folder: string): boolean {
  return BUILD_FILES.some((name) => existsSync(join(folder, name)));
}

function isUnderBuildFile(source: string, userHome: string): boolean {
  let folder = source;
  for (let level = 0; level <= MOST_LEVELS && !isWithin(userHome, folder); level++) {
    if (hasBuildFile(folder)) return true;
    folder = dirname(folder);
  }
  return false;
}

function holdsModules(source: string): boolean {
  let folders = [source];
  for (let level = 0; level <= MOST_LEVELS; level++) {
    const entries = folders.slice(0, MOST_FOLDERS).flatMap(visibleEntries);
    if (entries.some(({ name }) => MODULE.test(name) && name !== "setup.py")) return true;
    folders = entries.filter((entry) => entry.isDirectory()).map(pathOf);
  }
  return false;
}

function holdsOnlyModules(folder: string): boolean {
  const entries = visibleEntries(folder).filter(({ name }) => !/^__pycache__$|\.egg-info$/.test(name));
  return entries.length > 0 && entries.every((entry) => MODULE.test(entry.name) || isPackage(pathOf(entry)));
}

function visibleEntries(folder: string): Dirent[] {
  return entriesOf(folder).filter(({ name }) => !name.startsWith("."));
}

function pathOf({ parentPath, name }: Dirent): string {
  return join(parentPath, name);
}
