/**
 * Loaded into npm, which before version 11 has no flag against dependencies from outside the registry.
 * It would fetch any URL, and run a git dependency's `prepare` script in spite of --ignore-scripts.
 */
import childProcess from "node:child_process";
import { realpathSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { Socket } from "node:net";

interface Manifest {
  _hasShrinkwrap?: boolean;
  dependencies?: Record<string, string>;
  peerDependencies?: Record<string, string>;
  optionalDependencies?: Record<string, string>;
}

const OLDEST_NPM = 9;

function giveUp(reason: string): never {
  writeSync(2, `This npm cannot be kept to the registry: ${reason}. Ask the person for another version.\n`);
  process.exit(1);
}

function requireOfNpm(name: string) {
  try {
    return createRequire(realpathSync(process.argv[1] ?? ""))(name);
  } catch {
    giveUp(`it has no ${name}`);
  }
}

if (!(Number.parseInt(requireOfNpm("../package.json").version, 10) >= OLDEST_NPM))
  giveUp(`it is older than ${OLDEST_NPM}`);
const parseSpec: (spec: unknown) => { registry?: boolean; type: string } = requireOfNpm("npm-package-arg");
const pacote: {
  manifest(spec: unknown, options: object): Promise<Manifest>;
} = requireOfNpm("pacote");
const { manifest } = pacote;

function refuse(spec: unknown): never {
  throw new Error(`The dependency ${spec} is not from the registry.`);
}

// The guard rests on npm's internals, so the network stays shut until npm is seen to ask through it.
const { connect } = Socket.prototype;
Socket.prototype.connect = () => giveUp("it fetches in an unknown way");

pacote.manifest = async (spec, options) => {
  if (!parseSpec(spec).registry) refuse(spec);
  Socket.prototype.connect = connect;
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

for (const starter of [
  "spawn",
  "spawnSync",
  "exec",
  "execSync",
  "execFile",
  "execFileSync",
  "fork",
] as const) {
  childProcess[starter] = Object.assign((program: unknown): never => {
    throw new Error(`An install may not start ${program}.`);
  });
}
