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
  "BigInt,DataView,SharedArrayBuffer,URLSearchParams,WeakSet,WeakRef";
// A cell may also replace what these hold, as a mock of `fs` does, so the worker calls copies.
const NODE_WORKER_COPIES =
  "const copyOf=(from)=>Object.create(null,Object.getOwnPropertyDescriptors(from))," +
  "[JSON,Math,Reflect]=[globalThis.JSON,globalThis.Math,globalThis.Reflect].map(copyOf),copies={}," +
  "require=(id)=>/^node:(fs|path|timers|url|util|v8|vm)$/.test(id)?copies[id]??=copyOf(module.require(id)):module.require(id);";

// The server on stdio never needs these, so each is a file of its own, which Node loads on first use.
const LARGE_LIBRARIES = {
  s3: "@aws-sdk/client-s3",
  nats: "@nats-io/transport-node",
  postgres: "pg",
  "mcp-client": "@modelcontextprotocol/client",
  metrics: "prom-client",
  toml: "@decimalturn/toml-patch",
  highlight: "highlight.js/lib/common",
  acorn: "acorn",
  prices: "@pydantic/genai-prices",
  plotly: "plotly.js-strict-dist-min",
};

/** The code that goes into an exported notebook or page is bundled as text. */
const exportedCode = {
  name: "exported-code",
  setup: (bundler) =>
    bundler.onLoad(
      { filter: /notebooks\/setup\/.*\.(py|bash|cjs)$|plotly-strict\.min\.js$/ },
      ({ path }) => ({
        contents: `module.exports = ${JSON.stringify(readFileSync(path, "utf8"))}`,
      }),
    ),
};

async function buildRuntime() {
  const filter = (path) => !path.includes("__pycache__");
  cpSync("src/workers/python", "dist/runtime", { recursive: true, filter });
  const forNode = (names, ownCopies = "") =>
    build({
      ...options,
      entryPoints: names.map((name) => `src/workers/node/${name}.ts`),
      outdir: "dist/runtime/node",
      outExtension: { ".js": ".cjs" },
      format: "cjs",
      banner: { js: `"use strict";const{${NODE_WORKER_GLOBALS}}=globalThis;{${ownCopies}{` },
      footer: { js: "}}" },
    });
  await Promise.all([
    forNode(["worker"], NODE_WORKER_COPIES),
    forNode(["ticker", "typescript", "import-hooks", "private-caches", "linked-packages", "shrink-png"]),
  ]);
  // CommonJS starts a few milliseconds sooner, and every session waits for its supervisor.
  await build({
    ...options,
    entryPoints: {
      supervisor: "src/supervisor-start.ts",
      // Its code cache may be written beside it. At the top, that would change the time by which releases are ordered.
      "supervisor/program": "src/supervisor.ts",
      "view-copier": "src/runtime/view/copier-thread.ts",
      "npm-guard": "src/runtime/packages/npm-guard.ts",
    },
    outdir: "dist/runtime",
    outExtension: { ".js": ".cjs" },
    format: "cjs",
    supported: { "dynamic-import": false },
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

/** Builds one bundle and returns its file name, which holds the hash of its code. */
async function buildHashed(entryPoints, more) {
  const { metafile } = await build({
    ...shared,
    entryPoints,
    entryNames: "[name]-[hash]",
    outdir: "dist",
    outExtension: { ".js": ".cjs" },
    format: "cjs",
    ...more,
  });
  return basename(Object.keys(metafile.outputs)[0]);
}

async function buildProgram() {
  const apart = new Map(
    await Promise.all(
      Object.entries(LARGE_LIBRARIES).map(async ([name, library]) => [
        library,
        await buildHashed({ [name]: library }, { plugins: [exportedCode] }),
      ]),
    ),
  );
  const setup = (bundler) =>
    bundler.onResolve({ filter: /^[^.]/ }, ({ path }) =>
      apart.has(path) ? { path: `./${apart.get(path)}`, external: true } : undefined,
    );
  return buildHashed(
    { program: "src/frontends/start.ts" },
    {
      plugins: [{ name: "large-libraries", setup }, exportedCode],
      // A script that runs from V8's code cache has no `import()`.
      supported: { "dynamic-import": false },
    },
  );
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
  buildProgram().then((program) =>
    build({
      ...options,
      entryPoints: ["src/frontends/main.ts"],
      outdir: "dist",
      format: "cjs",
      define: { PROGRAM: JSON.stringify(program) },
    }),
  ),
  build({
    ...shared,
    entryPoints: {
      hook: "src/frontends/hooks/main.ts",
      "session-notes": "src/session-notes.ts",
      "blob-checker": "src/infra/blobs/checker-thread.ts",
      "transcript-reader": "src/features/watch/reading/reader-thread.ts",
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
