import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

// It narrows the page's own policy, which the frame inherits.
const POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";
const STYLE =
  "body { font: 13px/18px system-ui, sans-serif; margin: 8px } table { border-collapse: collapse; border: 0 } " +
  "td, th { padding: 4px 10px; text-align: right; border: 0; border-bottom: 1px solid #ddd }";
const MOST_ROUNDS = 5;
const HEIGHT = { least: 60, most: 600, row: 27, letters: 90 };

interface RichFrameProps {
  html: string;
  title?: string;
  /** A whole document, which keeps the browser's own styles and gets a tall frame. */
  whole?: boolean;
}

/** An empty `sandbox` gives the frame an origin of its own, and no scripts, forms or way to navigate the page. */
export function RichFrame({ html, title = "Output", whole = false }: RichFrameProps): JSX.Element {
  const { page, height } = useMemo(() => {
    const { documentElement: root, body } = inert(html);
    const head = `<meta http-equiv="Content-Security-Policy" content="${POLICY}"><style>${whole ? "" : STYLE}</style>`;
    return {
      page: `<!doctype html>${head}${root.outerHTML}`,
      height: whole ? "65vh" : `${heightOf(body)}px`,
    };
  }, [html, whole]);
  return (
    <div class="rich-frame" style={{ height }}>
      <iframe sandbox="" srcdoc={page} title={title} />
    </div>
  );
}

/** Misnested markup can parse into other elements the next time, so it is cleaned until it reads back the same. */
function inert(html: string): Document {
  let text = html;
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const parsed = cleaned(text);
    const written = `<!doctype html>${parsed.documentElement.outerHTML}`;
    if (written === text) return parsed;
    text = written;
  }
  return cleaned("<p>This HTML is too malformed to show safely. Download it to see it.</p>");
}

/** A browser connects ahead for links and frames, whatever the policy says, so they are taken out. */
function cleaned(html: string): Document {
  const parsed = new DOMParser().parseFromString(html, "text/html");
  const unwanted = "script, link, meta, base, iframe, frame, object, embed, template, set, animate";
  for (const element of parsed.querySelectorAll(unwanted)) element.remove();
  // Each parse drops one line break at the start of these.
  for (const { firstChild: first } of parsed.querySelectorAll("pre, textarea, listing"))
    if (first instanceof Text) first.data = first.data.replace(/^\n+/, "");
  for (const link of parsed.querySelectorAll("a, area")) {
    const address = link.getAttribute("href")?.replace(/^about:srcdoc(?=#)/, "");
    for (const name of ["href", "xlink:href", "target", "ping"]) link.removeAttribute(name);
    // A bare `#end` would be taken as an address of the page.
    if (address?.startsWith("#")) link.setAttribute("href", `about:srcdoc${address}`);
    else if (address) link.setAttribute("title", address);
  }
  return parsed;
}

/** No script can measure the frame, so its height is a guess that the reader can drag. */
function heightOf(body: HTMLElement): number {
  if (body.querySelector("img, svg")) return HEIGHT.most;
  const rows = [...body.querySelectorAll("tr, p, li, br, pre, h1, h2, h3, h4")].flatMap((block) =>
    block.matches("tr, br") ? [""] : (block.textContent ?? "").split(block.matches("pre") ? "\n" : "\0"),
  );
  const lines = rows.reduce((sum, row) => sum + 1 + Math.floor(row.length / HEIGHT.letters), 1);
  return Math.max(HEIGHT.least, Math.min(HEIGHT.most, HEIGHT.row * lines));
}
