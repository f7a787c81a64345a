import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call, type Results } from "../../api.ts";
import { formatBytes, shellWord } from "../../format.ts";
import { HINTS } from "../../hints.ts";
import { SECOND, useLive } from "../../live.ts";
import { Empty, Loaded } from "../../parts/text.tsx";

const TEXT_BYTES = 128 * 1024;
const DRAWN_BYTES = 3 * 1024 * 1024;

export function Preview({ sessionId, path }: { sessionId: string; path: string }): JSX.Element {
  const isPicture = /\.(png|jpe?g|gif|webp)$/i.test(path);
  const markup = /\.(svg|html?)$/i.exec(path)?.[1]?.toLowerCase();
  const [showsSource, setShowsSource] = useState(false);
  const how = isPicture
    ? { as_image: true }
    : { max_bytes: markup && !showsSource ? DRAWN_BYTES : TEXT_BYTES };
  const live = useLive(() => call("session_read_file", { session_id: sessionId, path, ...how }), 5 * SECOND, [
    showsSource,
  ]);
  return (
    <Loaded live={live}>
      {(file) => (
        <>
          <p class="buttons meta">
            {formatBytes(file.size)}
            {file.truncated && ", of which this is the start"}
            {markup && !showsSource && ". Its scripts do not run here."}
            {markup && (
              <button type="button" onClick={() => setShowsSource(!showsSource)}>
                {showsSource ? "Draw it" : "Show the source"}
              </button>
            )}
          </p>
          <Content file={file} markup={showsSource ? undefined : markup} sessionId={sessionId} />
        </>
      )}
    </Loaded>
  );
}

function Content({
  file,
  markup,
  sessionId,
}: {
  file: Results["session_read_file"];
  markup: string | undefined;
  sessionId: string;
}): JSX.Element {
  const [picture] = file.pictures ?? [];
  if (picture)
    return <img class="picture" src={`data:${picture.mimeType};base64,${picture.data}`} alt={file.path} />;
  if (file.encoding === "base64")
    return (
      <Empty title="This file is not text" text={HINTS.notText(shellWord(`${sessionId}:${file.path}`))} />
    );
  // As an image, an SVG runs no script and loads nothing.
  if (markup === "svg")
    return (
      <img
        class="picture"
        src={`data:image/svg+xml;charset=utf-8,${encodeURIComponent(file.content)}`}
        alt={file.path}
      />
    );
  // An empty `sandbox` gives the frame an origin of its own, and no scripts, forms or way to navigate this page.
  if (markup) return <iframe class="card" sandbox="" srcdoc={file.content} title={file.path} />;
  return <pre class="card whole">{file.content}</pre>;
}
