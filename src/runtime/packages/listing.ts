import { join, relative } from "node:path";
import { canonical, isWithin } from "../../core/paths.ts";
import type { SessionDetails } from "../../device/device.ts";
import type { Folder } from "../../infra/files/folder.ts";
import { readIn, textIn } from "./placing.ts";

export const PYTHON_FOLDER = [".packages", "python"];
export const NODE_FOLDER = ["node_modules"];

export interface Distribution {
  /** The package's name, as `normalName` gives it. */
  name: string;
  version: string;
  /** The folder of the package's metadata. */
  entry: string;
}

export function normalName(name: string): string {
  return name.toLowerCase().replace(/[-_.]+/g, "-");
}

export function distributionsAmong(entries: string[]): Distribution[] {
  return entries.flatMap((entry) => {
    const [, name, version] =
      /^([a-z\d][\w.]*)-(\d[\w.!+]*?)(?:-py[\d.]+)?\.(?:dist|egg)-info$/i.exec(entry) ?? [];
    return name && version ? [{ name: normalName(name), version, entry }] : [];
  });
}

export function pythonPackagesIn(workdir: string): Distribution[] {
  return distributionsAmong(readIn(workdir, PYTHON_FOLDER, (folder) => folder.names()) ?? []);
}

/**
 * The version of each package at the top of a folder's node_modules, by name. In a view of the project `viewed`,
 * a link counts too if it stays within the two.
 */
export function nodePackagesIn(root: string, viewed: string | null = null): Map<string, string> {
  const read = <T>(names: string[], work: (folder: Folder) => T) => {
    if (!viewed) return readIn(root, names, work);
    const real = canonical(join(root, ...names));
    const top = [root, viewed].find((folder) => isWithin(real, folder));
    return top === undefined ? undefined : readIn(top, relative(top, real).split("/").filter(Boolean), work);
  };
  const namesUnder = (...path: string[]) =>
    (read([...NODE_FOLDER, ...path], (folder) => folder.names()) ?? []).filter((name) =>
      /^@?[\w-][\w.-]*$/.test(name),
    );
  const paths = namesUnder().flatMap((name) =>
    name.startsWith("@") ? namesUnder(name).map((inner) => [name, inner]) : [[name]],
  );
  return new Map(
    paths.flatMap((path) => {
      const version = read([...NODE_FOLDER, ...path], versionIn);
      return version ? [[path.join("/"), version]] : [];
    }),
  );
}

function versionIn(folder: Folder): string | undefined {
  try {
    return /^\d[\w.+-]{0,100}$/.exec(JSON.parse(textIn(folder, "package.json")).version)?.[0];
  } catch {
    return undefined;
  }
}

/** The session's own packages come first, and hide the interpreter's of the same name. */
export function packagesOf(
  workdir: string,
  ofInterpreter: SessionDetails["packages"],
): SessionDetails["packages"] {
  const python = pythonPackagesIn(workdir);
  return [
    ...python.map(({ name, version }) => ({ name, version, language: "python3" })),
    ...[...nodePackagesIn(workdir)].map(([name, version]) => ({ name, version, language: "node" })),
    ...ofInterpreter.filter(({ name }) => !python.some((own) => own.name === normalName(name))),
  ];
}
