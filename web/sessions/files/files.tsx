import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { visible } from "../../../src/core/visible.ts";
import { callPages } from "../../api.ts";
import { folderName, formatBytes } from "../../format.ts";
import { HINTS } from "../../hints.ts";
import { SECOND, useLive } from "../../live.ts";
import { More } from "../../parts/actions.tsx";
import { Empty, Loaded, Warning } from "../../parts/text.tsx";
import { linkTo } from "../../route.ts";
import type { TabProps } from "../tab.ts";
import { DownloadFile } from "./links.tsx";
import { Preview } from "./preview.tsx";

const KINDS = { directory: "folder", symlink: "link", other: "not a file" };

// Code chose the name, which must not read as another.
const nameOf = (path: string) => visible(folderName(path));

export function Files({
  session: { session_id: sessionId, last_used_at },
  route: [folder = "", file],
}: TabProps): JSX.Element {
  const to = (...parts: string[]) => linkTo("sessions", sessionId, "files", ...parts);
  const names = folder.split("/").filter(Boolean);
  return (
    <>
      <nav class="crumbs" aria-label="Folders">
        <a href={to()}>workdir</a>
        {names.map((name, index) => {
          const path = names.slice(0, index + 1).join("/");
          return (
            <a key={path} href={to(path)}>
              {visible(name)}
            </a>
          );
        })}
        {file && <span>{nameOf(file)}</span>}
      </nav>
      {file ? (
        <Preview key={file} sessionId={sessionId} path={file} usedAt={last_used_at} />
      ) : (
        <Folder key={folder} sessionId={sessionId} path={folder} to={to} />
      )}
    </>
  );
}

function Folder({
  sessionId,
  path,
  to,
}: {
  sessionId: string;
  path: string;
  to(...parts: string[]): string;
}): JSX.Element {
  const [pages, setPages] = useState(1);
  const live = useLive(
    () => callPages("session_files", "files", { session_id: sessionId, path }, pages),
    2 * SECOND,
    [pages],
  );
  return (
    <Loaded live={live}>
      {({ files, next_cursor, note }) => (
        <>
          <Warning text={note} />
          {files.length === 0 ? (
            <Empty title="No files" text={HINTS.noFiles} />
          ) : (
            <>
              <ul class="lines folder">
                {files.map((file) => (
                  <li key={file.path}>
                    {file.type === "directory" ? (
                      <a href={to(file.path)}>{nameOf(file.path)}/</a>
                    ) : (
                      <a href={to(path, file.path)}>{nameOf(file.path)}</a>
                    )}
                    <span class="meta">
                      {file.type === "file" ? formatBytes(file.size) : KINDS[file.type]}
                    </span>
                    {file.type === "file" && <DownloadFile sessionId={sessionId} path={file.path} />}
                  </li>
                ))}
              </ul>
              {next_cursor && <More onClick={() => setPages(pages + 1)} />}
            </>
          )}
        </>
      )}
    </Loaded>
  );
}
