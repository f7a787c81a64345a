/** Loaded into each Node that code starts in a view, whose packages are links to the real ones. */
import { subscribe } from "node:diagnostics_channel";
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

if (view && project) serveFromView(project, view);
