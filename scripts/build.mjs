import { createHash } from "node:crypto";
import {
  chmodSync,
  cpSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { transform } from "esbuild";
import { build, writeLicences } from "./licences.mjs";
import { publishedToolsets } from "./published-tools.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const { version, dependencies } = JSON.parse(readFileSync("package.json", "utf8"));

const options = {
  bundle: true,
  platform: "node",
  target: "node20",
  minifyWhitespace: true,
  minifySyntax: true,
  external: [...Object.keys(dependencies), "./hook.cjs"],
  logLevel: "warning",
};
// A cell may give any of these names to a variable of its own.
const NODE_WORKER_GLOBALS =
  "Array,ArrayBuffer,Atomics,Boolean,Buffer,Date,Error,Function,JSON,Map,Math,Number,Object,Promise,Reflect," +
  "RegExp,Set,String,Symbol,SyntaxError,Uint8Array,URL,WeakMap,process," +
  "BigInt,DataView,SharedArrayBuffer,URLSearchParams,WeakSet";

async function buildRuntime() {
  const filter = (path) => !path.includes("__pycache__");
  cpSync("src/workers/python", "dist/runtime", { recursive: true, filter });
  await build({
    ...options,
    entryPoints: ["worker", "ticker", "typescript", "import-hooks", "private-caches", "shrink-png"].map(
      (name) => `src/workers/node/${name}.ts`,
    ),
    outdir: "dist/runtime/node",
    outExtension: { ".js": ".cjs" },
    format: "cjs",
    banner: { js: `"use strict";const{${NODE_WORKER_GLOBALS}}=globalThis;{` },
    footer: { js: "}" },
  });
  // CommonJS starts a few milliseconds sooner, and every session waits for its supervisor.
  await build({
    ...options,
    entryPoints: {
      supervisor: "src/runtime/supervisor/start.ts",
      "supervisor/bundle": "src/supervisor.ts",
      "npm-guard": "src/runtime/packages/npm-guard.ts",
    },
    outdir: "dist/runtime",
    outExtension: { ".js": ".cjs" },
    format: "cjs",
  });
  const hash = createHash("sha256");
  for (const file of readdirSync("dist/runtime", { recursive: true }).sort()) {
    const path = join("dist/runtime", file);
    if (statSync(path).isFile()) hash.update(file).update(readFileSync(path));
  }
  const name = hash.digest("hex").slice(0, 16);
  renameSync("dist/runtime", `dist/runtime-${name}`);
  return name;
}

/** Each command loads only its own chunks. esbuild splits only ES modules, and Node 20 caches only scripts. */
async function buildChunks() {
  const { outputFiles, metafile } = await build({
    ...shared,
    entryPoints: ["src/frontends/start.ts"],
    entryNames: "[name]-[hash]",
    outdir: "dist",
    outExtension: { ".js": ".cjs" },
    format: "esm",
    splitting: true,
    write: false,
  });
  const asScript = {
    format: "cjs",
    target: options.target,
    minifyWhitespace: true,
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "CHUNK_URL" },
    banner: '"use strict";',
  };
  // esbuild would put a second, slower getter before each export, and calls between chunks pass through it.
  const withDirectExports = (code) =>
    code.replace(/(?<=;module\.exports=)__toCommonJS\((\w+)\)/, '__defProp($1,"__esModule",{value:true})');
  await Promise.all(
    outputFiles.map(async ({ path, text }) =>
      writeFileSync(path, withDirectExports((await transform(text, asScript)).code)),
    ),
  );
  const { outputs } = metafile;
  return basename(Object.keys(outputs).find((path) => outputs[path].entryPoint === "src/frontends/start.ts"));
}

for (const folder of ["dist", ".code-cache"]) rmSync(folder, { recursive: true, force: true });
const shared = {
  ...options,
  define: { BUILD: JSON.stringify({ version, runtimeHash: await buildRuntime() }) },
};

await Promise.all([
  publishedToolsets().then((toolsets) => writeFileSync("dist/tools.json", JSON.stringify(toolsets))),
  build({
    entryPoints: ["index.html", "icon.svg", "main.tsx"].map((name) => `web/${name}`),
    outdir: "dist/page",
    loader: { ".html": "copy", ".svg": "copy" },
    bundle: true,
    minify: true,
    format: "esm",
    target: ["chrome120", "firefox121", "safari17"],
    logLevel: "warning",
  }),
  buildChunks().then((first) =>
    build({
      ...options,
      entryPoints: ["src/frontends/main.ts"],
      outdir: "dist",
      format: "cjs",
      define: { FIRST_CHUNK: JSON.stringify(first) },
    }),
  ),
  build({
    ...shared,
    entryPoints: {
      hook: "src/frontends/hooks/main.ts",
      "transcript-reader": "src/features/watch/transcripts/reader-thread.ts",
    },
    outdir: "dist",
    outExtension: { ".js": ".cjs" },
    format: "cjs",
  }),
]);
// It makes main.js CommonJS.
writeFileSync("dist/package.json", '{ "type": "commonjs" }\n');
chmodSync("dist/main.js", 0o755);
writeLicences("dist/THIRD-PARTY-LICENSES.txt");
