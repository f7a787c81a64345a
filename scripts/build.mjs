import { createHash } from "node:crypto";
import { chmodSync, cpSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const { version, dependencies } = JSON.parse(readFileSync("package.json", "utf8"));

function copyRuntime() {
  const filter = (path) => !path.includes("__pycache__");
  cpSync("src/workers/python", "dist/runtime", { recursive: true, filter });
  const hash = createHash("sha256");
  for (const file of readdirSync("dist/runtime", { recursive: true }).sort()) {
    if (file.endsWith(".py")) hash.update(file).update(readFileSync(join("dist/runtime", file)));
  }
  const name = hash.digest("hex").slice(0, 16);
  renameSync("dist/runtime", `dist/runtime-${name}`);
  return name;
}

rmSync("dist", { recursive: true, force: true });
const shared = {
  bundle: true,
  platform: "node",
  target: "node20",
  minifyWhitespace: true,
  minifySyntax: true,
  external: Object.keys(dependencies),
  define: { BUILD: JSON.stringify({ version, runtimeHash: copyRuntime() }) },
  logLevel: "warning",
};

await Promise.all([
  build({
    ...shared,
    entryPoints: ["src/main.ts"],
    outdir: "dist",
    format: "esm",
    // Each command loads only its own chunks.
    splitting: true,
    banner: {
      js: 'import{createRequire as makeRequire}from"node:module";const require=makeRequire(import.meta.url);',
    },
  }),
  // CommonJS starts a few milliseconds sooner, and every session waits for its supervisor.
  build({
    ...shared,
    entryPoints: {
      supervisor: "src/device/local/supervisor/main.ts",
      "transcript-reader": "src/watch/transcripts/reader-thread.ts",
    },
    outdir: "dist",
    outExtension: { ".js": ".cjs" },
    format: "cjs",
  }),
]);
chmodSync("dist/main.js", 0o755);
