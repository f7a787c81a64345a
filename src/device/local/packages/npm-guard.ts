/**
 * Loaded into npm, which before version 11 has no flag against dependencies from outside the registry.
 * It would fetch any URL, and run a git dependency's `prepare` script in spite of --ignore-scripts.
 */
import childProcess from "node:child_process";
import { realpathSync } from "node:fs";
import { createRequire } from "node:module";

interface Manifest {
  _hasShrinkwrap?: boolean;
  dependencies?: Record<string, string>;
  peerDependencies?: Record<string, string>;
  optionalDependencies?: Record<string, string>;
}

const requireOfNpm = createRequire(realpathSync(process.argv[1] ?? ""));
const parseSpec: (spec: unknown) => { registry?: boolean; type: string } = requireOfNpm("npm-package-arg");
const pacote: {
  manifest(spec: unknown, options: object): Promise<Manifest>;
} = requireOfNpm("pacote");
const { manifest } = pacote;

function refuse(spec: unknown): never {
  throw new Error(`The dependency ${spec} is not from the registry.`);
}

pacote.manifest = async (spec, options) => {
  if (!parseSpec(spec).registry) refuse(spec);
  const found = await manifest(spec, options);
  const needs = { ...found.dependencies, ...found.peerDependencies, ...found.optionalDependencies };
  // npm links a folder without asking for its manifest.
  for (const need of Object.entries(needs).map((pair) => pair.join("@"))) {
    if (parseSpec(need).type === "directory") refuse(need);
  }
  // A package's own npm-shrinkwrap.json can name any URL or folder.
  found._hasShrinkwrap = false;
  return found;
};

childProcess.spawn = (program: string) => {
  throw new Error(`An install may not start ${program}.`);
};
