import { readFileSync } from "node:fs";
import { Hono } from "hono";
import { secureHeaders } from "hono/secure-headers";
import { bundled } from "../../core/build.ts";
import { CHART_FRAME, chartFrame, chartFrameHeaders } from "./chart-frame.ts";

const FILES = [
  ["/", "index.html", "text/html"],
  ["/main.js", "main.js", "text/javascript"],
  ["/main.css", "main.css", "text/css"],
  ["/icon.svg", "icon.svg", "image/svg+xml"],
] as const;

export const PAGE_HEADERS = secureHeaders({
  strictTransportSecurity: false,
  // With no referrer at all, a download's form would be posted with the Origin "null".
  referrerPolicy: "same-origin",
  xFrameOptions: "DENY",
  // The preview of a session's HTML file inherits this policy, and so loads nothing either.
  contentSecurityPolicy: {
    defaultSrc: ["'none'"],
    scriptSrc: ["'self'"],
    styleSrc: ["'self'", "'unsafe-inline'"],
    imgSrc: ["'self'", "data:"],
    connectSrc: ["'self'"],
    frameSrc: ["'self'"],
    baseUri: ["'none'"],
    formAction: ["'self'"],
    frameAncestors: ["'none'"],
  },
});

/** The page's files hold no one's data, so they need no token. A team's page is marked, and starts with its sign-in. */
export function pageFiles({ team }: { team: boolean }): Hono {
  const routes = new Hono();
  for (const [path, name, type] of FILES) {
    const text = readFileSync(bundled(`page/${name}`), "utf8");
    const content = team && path === "/" ? text.replace("<html", "<html data-team") : text;
    const headers = { "Content-Type": `${type}; charset=utf-8`, "Cache-Control": "no-store" };
    routes.get(path, PAGE_HEADERS, (context) => context.body(content, 200, headers));
  }
  routes.get(CHART_FRAME, chartFrameHeaders, chartFrame);
  return routes;
}
