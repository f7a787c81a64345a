import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { installBuildTools } from "../scripts/build-tools.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const NOT_SOURCE = /^(\..*|node_modules|dist|test)$/;

/** In a copy, so that a hook or a second server never sees half a build. */
function buildIn(draft) {
  for (const name of readdirSync(root).filter((name) => !NOT_SOURCE.test(name)))
    cpSync(join(root, name), join(draft, name), { recursive: true });
  // npm writes this file last.
  const hasPackages = existsSync(join(root, "node_modules/.package-lock.json"));
  if (!hasPackages) installBuildTools(draft);
  // Standard output belongs to MCP.
  execFileSync(process.execPath, [join(draft, "scripts/build.mjs")], { stdio: ["ignore", 2, 2] });
  if (!hasPackages) renameSync(join(draft, "node_modules"), join(draft, "dist/node_modules"));
  renameSync(join(draft, "dist"), join(root, "dist"));
}

export function firstBuild() {
  let draft;
  try {
    draft = mkdtempSync(join(root, ".build-"));
    buildIn(draft);
  } catch (error) {
    // Another server was quicker.
    if (existsSync(join(root, "dist/main.js"))) return;
    console.error(`sessionwell: the plugin could not be built: ${error.message}`);
    console.error(`Run \`npm ci && npm run build\` in ${root}, then reconnect with /mcp.`);
    process.exitCode = 1;
  } finally {
    if (draft) rmSync(draft, { recursive: true, force: true });
  }
  if (process.exitCode) process.exit();
}
