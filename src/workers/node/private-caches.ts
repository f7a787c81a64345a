/** Loaded into each Node that code starts. Moves what Vite and tsc would write in the project to the session's home. */
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { dirname, join, resolve } from "node:path";
import url from "node:url";

const CACHES = join(process.env.HOME ?? "/tmp", ".cache/project");
const VITES_FILES = /\/node_modules\/\.vite(-temp|\/vitest)(\/|$)|\.timestamp-\d+-[0-9a-f]+(\.mjs)?$/;

function privately(path: string): string {
  return path.startsWith(CACHES) ? path : join(CACHES, path);
}

/** Vite has no setting for where it puts the bundled form of its configuration. */
function moveVitesFiles(): void {
  const move = (owner: object, name: string) => {
    const original = Reflect.get(owner, name);
    const moved = (path: unknown, ...rest: unknown[]) => {
      if (typeof path !== "string" || !VITES_FILES.test(path)) return original(path, ...rest);
      const target = privately(resolve(path));
      if (name === "writeFile") fs.mkdirSync(dirname(target), { recursive: true });
      return original(target, ...rest);
    };
    Reflect.set(owner, name, Object.assign(moved, original));
  };
  for (const name of ["mkdir", "writeFile", "readFile", "unlink", "rm"]) move(fs.promises, name);
  for (const name of ["existsSync", "unlink"]) move(fs, name);
  move(url, "pathToFileURL");
  syncBuiltinESMExports();
}

/** Moves tsc's build record, only for a check that emits nothing: a build's belongs with its output. */
function moveBuildInfo(): void {
  const options = process.argv.slice(2);
  const at = (pattern: RegExp) => options.findIndex((option) => pattern.test(option));
  if (at(/^(-b|--build|--tsBuildInfoFile|--showConfig|--init)$/i) >= 0) return;
  const projectAt = at(/^(-p|--project)$/i);
  const project = resolve((projectAt >= 0 && options[projectAt + 1]) || ".");
  const config = project.endsWith(".json") ? project : join(project, "tsconfig.json");
  const saysNoEmit = () =>
    fs.existsSync(config) && /"noEmit"\s*:\s*true/.test(fs.readFileSync(config, "utf8"));
  if (at(/^--noEmit$/i) < 0 && !saysNoEmit()) return;
  // Older versions of tsc take `--tsBuildInfoFile` only with `--incremental`.
  process.argv.splice(2, 0, "--incremental", "--tsBuildInfoFile", privately(`${config}.tsbuildinfo`));
}

const program = process.argv[1] ?? "";
if (/\/vite(st)?(\.m?js)?$/.test(program)) moveVitesFiles();
else if (/\/(tsc|tsgo|vue-tsc)(\.js)?$/.test(program)) moveBuildInfo();
