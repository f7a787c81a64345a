/** Writes one page that needs nothing else, runs no script of a session's, and makes no request. */
import type { HLJSApi } from "highlight.js";
import { Marked } from "marked";
import { attempt } from "../../../core/errors.ts";
import type { HistoryRun, RunOutput } from "../../../device/history.ts";
import { introduction, packageLines } from "./document.ts";
import { FRAME_STYLE, frameHeight } from "./frame-height.ts";
import { chartScript } from "./html-charts.ts";
import { shownOf } from "./shown.ts";
import type { Source } from "./source.ts";
import { whyNotRun } from "./steps.ts";

// The build keeps the library in a file of its own, where an import would not find its default export.
const highlighter: HLJSApi = require("highlight.js/lib/common").default;

// Frames inherit it, and `frame-src` also keeps a link or a refresh from taking one anywhere.
const POLICY =
  "default-src 'none'; img-src data: blob:; style-src 'unsafe-inline'; form-action 'none'; base-uri 'none'";
const LONGEST_PARSED = 50_000;
const GRAMMARS: Record<string, string> = { python3: "python", node: "javascript" };

const FORMULA = /^(\$\$[^$]+\$\$|\$(?!\s)[^$\n]+(?<!\s)\$(?!\d))/;

// A formula stays as it was typed, where Markdown would take its `*`, `_` and `\` for its own.
const markdown = new Marked({
  extensions: [
    {
      name: "formula",
      level: "inline",
      start: (text) => text.indexOf("$"),
      tokenizer(text) {
        const raw = FORMULA.exec(text)?.[0];
        return raw ? { type: "formula", raw } : undefined;
      },
      renderer: ({ raw }) => escaped(raw),
    },
  ],
});

const STYLE = `
:root { color-scheme: light dark; --soft: #57606a; --box: #f6f8fa; --bad: #b3261e; --word: #a3238e; --text: #0a5c36; --name: #0550ae }
@media (prefers-color-scheme: dark) { :root { --soft: #9aa4af; --box: #1e232a; --bad: #ff9a90; --word: #f2a0e4; --text: #8fdcae; --name: #8cc2ff } }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
section { margin: 1.5rem 0 }
h2 { font-size: 13px; font-weight: 400; color: var(--soft); margin: 0 0 .25rem }
pre { font: 13px/1.45 ui-monospace, monospace; margin: 0; padding: .5rem .75rem; overflow: auto; max-height: 60rem }
.code { background: var(--box); border-radius: 6px }
.bad { color: var(--bad) }
.note { color: var(--soft); margin: .25rem .75rem }
img { display: block; max-width: 100%; margin: .5rem 0; background: #fff }
.chart { margin: .5rem 0; overflow-wrap: normal }
.frame { resize: vertical; overflow: hidden; margin: .5rem 0 }
iframe { width: 100%; height: 100%; border: 0; background: #fff; color-scheme: light }
.hljs-keyword, .hljs-meta { color: var(--word) }
.hljs-string, .hljs-regexp { color: var(--text) }
.hljs-number, .hljs-literal, .hljs-built_in, .hljs-title, .hljs-type, .hljs-variable { color: var(--name) }
.hljs-comment { color: var(--soft) }`;

export async function* html(source: Source): AsyncGenerator<string> {
  const packages = packageLines(source).join("\n");
  const script = chartScript();
  let hasCharts = false;
  yield `<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${POLICY}; script-src '${script.hash}'">
<meta http-equiv="x-dns-prefetch-control" content="off">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${escaped(source.title)}</title>
<style>${STYLE}</style>
<h1>${escaped(source.title)}</h1>
<p>${escaped([introduction(source), ...source.gaps].join(" "))}</p>
${packages && `<pre class="code">${escaped(packages)}</pre>`}\n`;
  for (const run of source.runs) {
    const outputs = (await source.outputsOf(run)).map(shown).join("\n");
    hasCharts ||= outputs.includes('<div class="chart"');
    const dropped = run.outputs_dropped
      ? note("Some or all of its output was dropped, to keep the history within its size.")
      : "";
    yield `<section id="run-${run.number}"><h2>${label(run)}</h2>
<pre class="code"><code>${highlighted(run)}</code></pre>
${outputs}${dropped}</section>\n`;
  }
  if (hasCharts) yield `<script>${script.text}</script>\n`;
  yield "</html>\n";
}

function escaped(text: string): string {
  return text.replaceAll(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);
}

const note = (text: string) => `<p class="note">${escaped(text)}</p>`;

function label(run: HistoryRun): string {
  const time = `${run.submitted_at.slice(0, 16).replace("T", " ")} UTC`;
  const facts = [`Run ${run.number}`, run.language, time, run.by?.person, run.restart && "after a restart"];
  const trouble = whyNotRun(run) ?? (run.verdict === "OK" ? "" : "it failed");
  return (
    escaped(facts.filter(Boolean).join(" · ")) +
    (trouble && ` · <span class="bad">${escaped(trouble)}</span>`)
  );
}

function highlighted({ code, language: given }: HistoryRun): string {
  const language = GRAMMARS[given] ?? given;
  if (code.length > LONGEST_PARSED || !highlighter.getLanguage(language)) return escaped(code);
  return highlighter.highlight(code, { language, ignoreIllegals: true }).value;
}

function shown(output: RunOutput): string {
  const one = shownOf(output);
  const plain = (isBad = false) => `<pre${isBad ? ' class="bad"' : ""}>\n${escaped(one.text)}</pre>`;
  switch (one.form) {
    case "text":
      return plain(one.stream === "error" || one.stream === "stderr");
    case "picture":
      return `<img alt="${escaped(one.text)}" src="${escaped(one.url)}">`;
    case "chart":
      return `<div class="chart" data-figure='${one.text.replaceAll(/[&<']/g, escaped)}'>${note("Allow scripts to see this chart.")}</div>`;
    case "html":
      return framed(one.text);
    case "scripted": {
      const whole = one.file === undefined ? "the .ipynb export" : `${one.file} in the workdir`;
      const why = "This output needs its own scripts or the network, which this page does not allow.";
      return plain() + note(`${why} Open ${whole} to see it.`);
    }
    case "markdown": {
      const rendered =
        one.text.length <= LONGEST_PARSED && attempt(() => markdown.parse(one.text, { async: false }));
      return rendered ? framed(rendered) : plain();
    }
  }
}

function framed(markup: string): string {
  // A browser connects ahead for these tags, whatever the policy says.
  const inert = markup
    .replaceAll(/<(?=(link|meta|base|i?frame|object|embed|area|a)[\s/>])/gi, "<x-")
    .replaceAll(/<\/(?=a[\s>])/gi, "</x-");
  const page = `<!doctype html><style>${FRAME_STYLE}</style>${inert}`;
  return `<div class="frame" style="height: ${frameHeight(markup)}px"><iframe sandbox title="Output" loading="lazy" srcdoc="${escaped(page)}"></iframe></div>`;
}
