/** Loaded into each Node that code starts in a view, whose packages are links to the real ones. Some tools mind that. */
import { subscribe } from "node:diagnostics_channel";
import fs from "node:fs";
import type { IncomingMessage } from "node:http";

const { PROJECT: view, SESSION_REAL_PROJECT: project } = process.env;
// A module must keep its one address, and Vite serves any module that it has seen imported.
const MODULE = /\.(?:[cm]?[jt]sx?|css|vue|svelte)$/;

/** Vite's dev server refuses a file outside its root, such as a font that a package's style sheet names. */
function serveFromView(real: string, shown: string): void {
  const [from, to] = [real, shown].map((folder) => encodeURI(`/@fs${folder}/`)) as [string, string];
  subscribe("http.server.request.start", (message) => {
    const { request } = message as { request: IncomingMessage };
    const [path = "", query = ""] = request.url?.split("?") ?? [];
    const isAsset = path.includes(from) && !MODULE.test(path) && !/(^|&)import\b/.test(query);
    if (isAsset) request.url = request.url?.replace(from, () => to);
  });
}

/** tsc cannot name a type in a declaration if its package lies outside the folders above the source (TS2742). */
function keepPackagesInView(real: string, shown: string): void {
  const { native } = fs.realpathSync;
  const inView = (path: fs.PathLike, options?: fs.EncodingOption) => {
    const found = native(path, options);
    const isPackages =
      typeof found === "string" && found.startsWith(`${real}/`) && found.includes("/node_modules/");
    const moved = isPackages ? shown + found.slice(real.length) : undefined;
    return moved && String(path).startsWith(`${shown}/`) && fs.existsSync(moved) ? moved : found;
  };
  Reflect.set(fs.realpathSync, "native", inView);
}

if (view && project) {
  serveFromView(project, view);
  if (/\/(tsc|vue-tsc|tsup|svelte-check)(\.js)?$/.test(process.argv[1] ?? ""))
    keepPackagesInView(project, view);
}
