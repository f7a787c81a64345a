import {
  type Contents,
  DRAWN_BYTES,
  extensionOf,
  isPicture,
  pictureAddress,
  readStart,
  textOf,
} from "./contents.ts";

// Only a base to resolve addresses against. Nothing is asked of it.
const WORKDIR = "https://workdir.invalid";

/** An HTML file with the workdir's pictures and style sheets put into it, since its frame can load nothing. */
export async function withSiblings(
  sessionId: string,
  path: string,
  html: string,
): Promise<{ html: string; missing: number }> {
  const report = new DOMParser().parseFromString(html, "text/html");
  let [room, missing] = [DRAWN_BYTES, 0];
  for (const element of report.querySelectorAll("img[src], link[rel~=stylesheet][href]")) {
    const isImage = element.matches("img");
    const address = element.getAttribute(isImage ? "src" : "href") ?? "";
    if (address.startsWith("data:")) continue;
    const sibling = pathOf(address, path);
    const isFit = sibling && room > 0 && (isImage ? isPicture(sibling) : extensionOf(sibling) === "css");
    const contents: Contents | undefined = isFit
      ? await readStart(sessionId, sibling, room).catch(() => undefined)
      : undefined;
    room -= contents?.bytes.length ?? 0;
    if (!sibling || !contents || contents.isCut) missing++;
    else if (isImage) {
      element.removeAttribute("srcset");
      element.setAttribute("src", await pictureAddress(sibling, contents));
    } else {
      const style = Object.assign(report.createElement("style"), { textContent: textOf(contents) ?? "" });
      style.media = element.getAttribute("media") ?? "";
      element.replaceWith(style);
    }
  }
  return { html: `<!doctype html>${report.documentElement.outerHTML}`, missing };
}

/** Undefined for an address outside the workdir. */
function pathOf(address: string, from: string): string | undefined {
  try {
    const { origin, pathname } = new URL(
      address,
      `${WORKDIR}/${from.split("/").map(encodeURIComponent).join("/")}`,
    );
    return origin === WORKDIR ? decodeURIComponent(pathname.slice(1)) : undefined;
  } catch {
    return undefined;
  }
}
