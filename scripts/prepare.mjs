// Builds dist/ for `npm pack` and for an install from git.
import { existsSync } from "node:fs";
import { installBuildTools } from "./build-tools.mjs";

const { env } = process;
// In a checkout, each script that needs dist/ builds it.
if (env.npm_command === "ci" && env.INIT_CWD === process.cwd()) process.exit(0);

// npm 10 and 11 prepare a git clone in global mode, and so link to a folder that they then delete.
const isGlobalGitInstall = env._PACOTE_NO_PREPARE_ && env.npm_config_global === "true";
const hasTools = existsSync("node_modules/esbuild");
if (isGlobalGitInstall && !hasTools && env.npm_config_install_links !== "true") {
  console.error("This npm needs one more flag to install from git: npm install -g --install-links URL");
  process.exit(1);
}
if (!hasTools) installBuildTools(process.cwd());
await import("./build.mjs");
