/**
 * A copy of the built package that behaves as on macOS. The copy's text is rewritten, so the product has no switch
 * that could weaken a real sandbox, and every `process.platform` and `sys.platform` takes its macOS branch.
 */
import { cpSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const isStandIn = process.env.SESSIONWELL_TEST_SYSTEM === "macos" && process.platform === "linux";

export const CHECKOUT = fileURLToPath(new URL("../../..", import.meta.url));
const COPY = join(CHECKOUT, ".build-macos");
export const STAND_IN_DIST = join(COPY, "dist");
const HERE = fileURLToPath(new URL(".", import.meta.url));
const DONE = join(COPY, "done");

const LIBPROC_CALLS = readFileSync(new URL("libproc-calls.py", import.meta.url), "utf8");
const FAKES = ["events-and-memory.cjs", "paths.cjs"].map((name) => new URL(name, import.meta.url));

/** Puts the fakes at the top of a bundle. A worker's `fs` is left as cells expect it, since no worker refuses links. */
function withFakes(_whole, shebang = "", code = "") {
  const fakes = FAKES.slice(0, code.includes("/.nofollow") ? 2 : 1).map((path) => readFileSync(path, "utf8"));
  return `${shebang}${fakes.join("")}(function(){${code}\n}).call(this)`;
}

/** Seatbelt's back end still writes its profile and states its promises, and Landlock does the refusing. */
const SEATBELT = `seatbelt:{...seatbelt,probe:landlock.probe,wrapperStays:true,cleansUpOnSigterm:true,
launch(policy,options){const{wrapper,reach}=landlock.launch(policy,options);return{...seatbelt.launch(policy,options),wrapper,reach}}}`;

const NO_PROC = [/(["'`])\/proc\b/g, "$1/no-proc"];
const IN_JAVASCRIPT = [
  [/\bprocess\d*\.platform\b/g, '"darwin"'],
  NO_PROC,
  // Landlock leaves /proc open, for libproc-calls.py.
  [/(?<=path:")\/no-proc(?=",access:"read")/g, "/proc"],
  // Most Linux machines lack this locale.
  [/"en_US\.UTF-8"/g, '"C.UTF-8"'],
  [/(BACK_ENDS=\{[\w,]*)\bseatbelt\b/g, `$1${SEATBELT}`],
  [/^(#!.*\n)?(.*)/gs, withFakes],
];
const IN_PYTHON = [
  [/\bsys\.platform\b/g, '"darwin"'],
  NO_PROC,
  [/\b(memfd_create|inotify_init1?|pidfd_open|prctl|CLOCK_BOOTTIME|O_TMPFILE|O_PATH)\b/g, "no_$1"],
  // macOS counts it in bytes.
  [/\.ru_maxrss\b/g, ".ru_maxrss * 1024"],
  [/^class LibprocTable.*/gms, (code) => `${code}\n${LIBPROC_CALLS}`],
];

/** Landlock's own helper stays as it is, and so do the page and the libraries that run in a browser. */
function rewritesOf(file) {
  if (/confine|^page\/|^plotly/.test(file)) return [];
  if (file.endsWith(".py")) return IN_PYTHON;
  return /\.c?js$/.test(file) ? IN_JAVASCRIPT : [];
}

export function buildStandIn() {
  const own = readdirSync(HERE).filter((name) => !name.startsWith("select"));
  const sources = [join(CHECKOUT, "dist/main.js"), ...own.map((name) => join(HERE, name))];
  const builtAt = statSync(DONE, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (sources.every((path) => statSync(path).ctimeMs < builtAt)) return;
  rmSync(COPY, { recursive: true, force: true });
  const filter = (path) => !path.includes("__pycache__");
  for (const part of ["dist", "package.json"])
    cpSync(join(CHECKOUT, part), join(COPY, part), { recursive: true, filter });
  symlinkSync(join(CHECKOUT, "node_modules"), join(COPY, "node_modules"));
  rewriteAsOnMacos(STAND_IN_DIST);
  writeFileSync(DONE, "");
}

export function rewriteAsOnMacos(dist) {
  const used = new Set();
  for (const file of readdirSync(dist, { recursive: true })) {
    const [path, rewrites] = [join(dist, file), rewritesOf(file)];
    if (rewrites.length === 0) continue;
    let text = readFileSync(path, "utf8");
    for (const [pattern, replacement] of rewrites) {
      if (text.search(pattern) >= 0) used.add(pattern);
      text = text.replace(pattern, replacement);
    }
    writeFileSync(path, text);
  }
  const [unused] = [...IN_JAVASCRIPT, ...IN_PYTHON].find(([pattern]) => !used.has(pattern)) ?? [];
  if (unused) throw new Error(`The macOS stand-in found no ${unused} in dist/. Mend or remove that rewrite.`);
}
