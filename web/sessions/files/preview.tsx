import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { call } from "../../api.ts";
import { counted, dotted, formatBytes } from "../../format.ts";
import { SECOND, useLive } from "../../live.ts";
import { More } from "../../parts/actions.tsx";
import { Code } from "../../parts/code.tsx";
import { Markdown } from "../../parts/markdown.tsx";
import { RichFrame } from "../../parts/rich-frame.tsx";
import { Empty, Loaded, Warning } from "../../parts/text.tsx";
import { DRAWN_BYTES, extensionOf, isPicture, pictureAddress, readStart, textOf } from "./contents.ts";
import { DownloadFile } from "./links.tsx";
import { withSiblings } from "./report.ts";
import { Table } from "./table.tsx";

const TEXT_BYTES = 128 * 1024;
const HAS_SOURCE = ["svg", "html", "htm", "csv", "tsv", "md"];

type Shown =
  | { kind: "picture"; address: string }
  | { kind: "report"; html: string; missing: number }
  | { kind: "text" | "table" | "markdown"; text: string; isCut: boolean }
  | { kind: "binary" | "large" };

interface Props {
  sessionId: string;
  path: string;
  /** A report's pictures may have changed when the session has been used. */
  usedAt: string;
}

export function Preview({ sessionId, path, usedAt }: Props): JSX.Element {
  const [showsSource, setShowsSource] = useState(false);
  const [textBytes, setTextBytes] = useState(TEXT_BYTES);
  const last = useRef<{ version: string; shown: Shown }>(undefined);
  // The bytes are read again only when the file has changed.
  async function load() {
    const { size, modifiedMs, note } = await call("file_part", { session_id: sessionId, path });
    const version = [size, modifiedMs, showsSource, textBytes, /\.html?$/i.test(path) && usedAt].join();
    const shown =
      last.current?.version === version
        ? last.current.shown
        : await read(sessionId, path, size, showsSource, textBytes);
    last.current = { version, shown };
    return { size, shown, note };
  }
  const live = useLive(load, 5 * SECOND, [showsSource, textBytes, usedAt]);
  const readOn = () => setTextBytes(Math.min(2 * textBytes, DRAWN_BYTES));
  return (
    <Loaded live={live}>
      {({ size, shown, note }) => (
        <>
          <Warning text={note} />
          <div class="buttons file-bar">
            <span class="meta">{dotted(formatBytes(size), ...remarksOn(shown, textBytes))}</span>
            {HAS_SOURCE.includes(extensionOf(path)) && (
              <button type="button" onClick={() => setShowsSource(!showsSource)}>
                {showsSource ? "Draw it" : "Show the source"}
              </button>
            )}
            <DownloadFile sessionId={sessionId} path={path} />
          </div>
          <Content shown={shown} path={path} readOn={readOn} />
        </>
      )}
    </Loaded>
  );
}

async function read(
  sessionId: string,
  path: string,
  size: number,
  isSource: boolean,
  textBytes: number,
): Promise<Shown> {
  const form = isSource ? "" : extensionOf(path);
  const isDrawn = !isSource && (isPicture(path) || form === "html" || form === "htm");
  if (isDrawn && size > DRAWN_BYTES) return { kind: "large" };
  const contents = await readStart(sessionId, path, isDrawn ? DRAWN_BYTES : textBytes);
  if (isDrawn && isPicture(path)) return { kind: "picture", address: await pictureAddress(path, contents) };
  const text = textOf(contents);
  if (text === undefined) return { kind: "binary" };
  if (isDrawn) return { kind: "report", ...(await withSiblings(sessionId, path, text)) };
  const kind = form === "csv" || form === "tsv" ? "table" : form === "md" ? "markdown" : "text";
  return { kind, text, isCut: contents.isCut };
}

function remarksOn(shown: Shown, textBytes: number): (string | false)[] {
  if (shown.kind === "report")
    return [
      "its scripts and outside links do not work here",
      shown.missing > 0 && `${counted(shown.missing, "linked file")} could not be shown`,
    ];
  if (!("isCut" in shown && shown.isCut)) return [];
  return [
    textBytes < DRAWN_BYTES ? "this is its start" : `download it to read past ${formatBytes(DRAWN_BYTES)}`,
  ];
}

function Content({ shown, path, readOn }: { shown: Shown; path: string; readOn(): void }): JSX.Element {
  const [broken, setBroken] = useState<Shown>();
  switch (shown.kind) {
    case "binary":
      return <Empty title="This file is not text" text="Download it to open it." />;
    case "large":
      return <Empty title={`This file is over ${formatBytes(DRAWN_BYTES)}`} text="Download it to open it." />;
    case "picture":
      if (broken === shown)
        return <Empty title="This picture cannot be drawn" text="It is damaged, or still being written." />;
      // As an image, an SVG runs no script and loads nothing.
      return <img class="picture" src={shown.address} alt={path} onError={() => setBroken(shown)} />;
    case "report":
      return <RichFrame whole html={shown.html} title={path} />;
    case "table":
      return <Table text={shown.text} readOn={shown.isCut ? readOn : undefined} />;
    default:
      return (
        <>
          <div class="card file-text">
            {shown.kind === "markdown" ? (
              <Markdown text={shown.text} />
            ) : (
              <Code language={extensionOf(path)} text={shown.text} />
            )}
          </div>
          {shown.isCut && <More onClick={readOn} />}
        </>
      );
  }
}
