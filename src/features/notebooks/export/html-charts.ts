/** Draws plotly charts in an exported page, from their data alone: no script of a session's ever runs there. */
import { createHash } from "node:crypto";
import type { DisplayOutput } from "../../../device/history.ts";

export const PLOTLY = "application/vnd.plotly.v1+json";
/** These fetch their outlines or tiles. */
const MAP = /^(choropleth|scattergeo|scattermap|densitymap)/;

const DRAW = `
for (const place of document.querySelectorAll(".chart")) {
  const { data, layout, frames } = JSON.parse(place.dataset.figure);
  const config = { responsive: true, displaylogo: false, showSendToCloud: false };
  place.replaceChildren();
  Plotly.newPlot(place, { data, layout, frames, config }).catch((error) => {
    place.textContent = "This chart could not be drawn: " + error;
  });
}`;

export function chartScript(draw = DRAW): { text: string; hash: string } {
  // The build makes this the library's text. Its strict edition needs no `eval`.
  const text = `${require("plotly.js-strict-dist-min")}\n;${draw}`;
  return { text, hash: `sha256-${createHash("sha256").update(text).digest("base64")}` };
}

/** The output's chart as JSON, if it has one that can be drawn with no request. */
export function figureOf({ data }: DisplayOutput): string | undefined {
  const figure = data[PLOTLY] as { data?: unknown } | null | undefined;
  if (!Array.isArray(figure?.data)) return undefined;
  const isMap = figure.data.some((trace) => typeof trace?.type === "string" && MAP.test(trace.type));
  return isMap ? undefined : JSON.stringify(figure);
}
