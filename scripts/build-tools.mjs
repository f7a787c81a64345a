import { execFileSync } from "node:child_process";

/** Installs the locked packages in `folder`, also from inside a global install. Prints only to stderr. */
export function installBuildTools(folder) {
  const flags = ["--global=false", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
  execFileSync("npm", ["ci", "--prefix", folder, "--dry-run=false", "--prefer-offline", ...flags], {
    cwd: folder,
    stdio: ["ignore", 2, 2],
  });
}
