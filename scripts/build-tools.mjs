import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

// These are most of the download, and the build uses none of them.
const ONLY_FOR_CHECKS =
  /^(@biomejs\/.*|@types\/.*|@modelcontextprotocol\/sdk|fast-check|playwright-core|typescript|vitest)$/;
const FLAGS = ["--global=false", "--dry-run=false", "--include=dev", "--ignore-scripts", "--prefer-offline"];

/** Installs the build's locked packages in `folder`, also from inside a global install. Prints only to stderr. */
export function installBuildTools(folder) {
  const file = join(folder, "package.json");
  const original = readFileSync(file, "utf8");
  const manifest = JSON.parse(original);
  const needed = Object.entries(manifest.devDependencies).filter(([name]) => !ONLY_FOR_CHECKS.test(name));
  writeFileSync(file, JSON.stringify({ ...manifest, devDependencies: Object.fromEntries(needed) }));
  try {
    execFileSync("npm", ["ci", "--prefix", folder, "--no-audit", "--no-fund", ...FLAGS], {
      cwd: folder,
      stdio: ["ignore", 2, 2],
    });
  } finally {
    writeFileSync(file, original);
  }
}
