/** Chooses the form in which a browser shows an output, for the page and for an exported page. */
import type { DisplayOutput, RunOutput } from "../../../device/history.ts";
import { figureOf } from "./html-charts.ts";
import { textOf } from "./ipynb.ts";
import type { Shown } from "./shown-forms.ts";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export function shownOf(output: RunOutput): Shown {
  const stream = output.kind === "stream" ? output.name : output.kind === "error" ? "error" : "result";
  return ("data" in output && richly(output)) || { form: "text", stream, text: textOf(output) };
}

function richly(output: DisplayOutput): Shown | undefined {
  const { data, metadata } = output;
  const text = (type: string) => (typeof data[type] === "string" ? data[type] : undefined);
  const picture = (type: string, base64: string): Shown => ({
    form: "picture",
    url: `data:${type};base64,${base64}`,
    text: (text("text/plain") ?? "A picture").slice(0, 200),
  });
  const type = PICTURES.find(text);
  if (type) return picture(type, text(type) ?? "");
  const svg = text("image/svg+xml");
  // As a picture, an SVG runs no script and loads nothing. It must then name its namespace.
  const whole = svg?.includes("xmlns=")
    ? svg
    : svg?.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"');
  if (whole) return picture("image/svg+xml", Buffer.from(whole).toString("base64"));
  const figure = figureOf(output);
  if (figure) return { form: "chart", text: figure };
  const named = (metadata?.sessionwell as { file?: unknown } | null | undefined)?.file;
  const file = typeof named === "string" ? named : undefined;
  const markup = text("text/html");
  if (markup && (!/<script\b/i.test(markup) || markup.includes("<table")))
    return { form: "html", text: markup };
  if (markup || text("application/javascript") || file !== undefined)
    return { form: "scripted", text: text("text/plain") ?? "", file };
  const [prose, formula] = [text("text/markdown"), text("text/latex")];
  if (prose) return { form: "markdown", text: prose };
  return formula ? { form: "text", stream: "result", text: formula } : undefined;
}
