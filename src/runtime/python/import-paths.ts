/** What a folder of installed packages adds to the import path, read without running its .pth files. */
import { basename, join, relative, resolve } from "node:path";
import { canonical, entriesOf, smallText } from "../../core/paths.ts";

const PACKAGES_FOLDER = /\/lib\w*\/(?:python|pypy)[\d.]*t?\/(?:site-packages|dist-packages|lib-dynload)$/;
const MOST_LINKS = 100_000;

export function isPackagesFolder(path: string): boolean {
  return PACKAGES_FOLDER.test(path);
}

/** A strict editable install of setuptools is a tree of links, one for each source file. */
export function isLinkTree(path: string): boolean {
  return basename(path).startsWith("__editable__.");
}

export function pathsNamedIn(packagesFolder: string): string[] {
  return entriesOf(packagesFolder)
    .filter(({ name }) => name.endsWith(".pth") && !name.startsWith("."))
    .flatMap(({ name }) => smallText(join(packagesFolder, name)).split("\n"))
    .map((line) => line.replace(/^\ufeff/, "").trimEnd())
    .filter((line) => line && !/^(?:#|import[ \t])|\0/.test(line))
    .map((line) => resolve(packagesFolder, line));
}

/** The top-level packages and modules that a tree's links lead into. */
export function sourcesBehind(tree: string): string[] {
  const sources = new Set<string>();
  const folders = [tree];
  let links = 0;
  for (const folder of folders) {
    for (const entry of entriesOf(folder)) {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) folders.push(path);
      if (!entry.isSymbolicLink() || ++links > MOST_LINKS) continue;
      const [target, inner] = [canonical(path), relative(tree, path)];
      const isAlike = target.endsWith(`/${inner}`);
      sources.add(isAlike ? target.slice(0, -inner.length) + inner.split("/")[0] : target);
    }
  }
  return [...sources];
}
