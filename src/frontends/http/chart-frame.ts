/** The frame in which the page draws a plotly figure. It runs this one script, and never a session's. */
import type { Context, MiddlewareHandler } from "hono";
import { lazy } from "../../core/timing.ts";
import { chartScript } from "../../features/notebooks/export/html-charts.ts";

export const CHART_FRAME = "/chart.html";

// A chart's text can hold links. A click on one opens a connection before any policy refuses it, so they lose their addresses.
const DRAW = `
new MutationObserver(() => {
  for (const link of document.querySelectorAll("a[*|href]"))
    for (const name of ["href", "xlink:href"]) link.removeAttribute(name);
}).observe(document.body, { subtree: true, childList: true });
addEventListener("message", ({ source, data: figure }) => {
  if (source !== parent) return;
  const { data, layout, frames } = JSON.parse(figure);
  const config = { responsive: true, displaylogo: false, showSendToCloud: false, modeBarButtonsToRemove: ["toImage"] };
  Plotly.newPlot("chart", { data, layout, frames, config }).catch((error) => {
    document.body.textContent = "This chart could not be drawn: " + error;
  });
});`;
// `sandbox` gives the frame an origin of its own, also when its address is opened by itself.
const POLICY =
  "sandbox allow-scripts; default-src 'none'; img-src data: blob:; style-src 'unsafe-inline'; " +
  "base-uri 'none'; form-action 'none'; frame-ancestors 'self'";

const script = lazy(async () => chartScript(DRAW));

export async function chartFrame(context: Context): Promise<Response> {
  return context.html(`<!doctype html><meta charset="utf-8"><title>Chart</title>
<body style="margin: 0; font: 13px system-ui, sans-serif"><div id="chart" style="height: 100vh"></div>
<script>${(await script()).text}</script>`);
}

/** These replace the page's own headers, which let nothing be framed. */
export const chartFrameHeaders: MiddlewareHandler = async (context, next) => {
  await next();
  if (!context.res.ok) return;
  context.header("Content-Security-Policy", `${POLICY}; script-src '${(await script()).hash}'`);
  context.header("X-Frame-Options", "SAMEORIGIN");
  context.header("X-DNS-Prefetch-Control", "off");
  context.header("Cache-Control", "max-age=3600");
};
