import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import type { Omitted } from "../../../src/device/changes.ts";
import { counted } from "../../format.ts";
import { More } from "../../parts/actions.tsx";
import type { Line } from "./sections.ts";

const LINES_AT_ONCE = 300;
const FILES_AT_ONCE = 30;

export function Lines({ lines }: { lines: Line[] }): JSX.Element {
  const [most, setMost] = useState(LINES_AT_ONCE);
  return (
    <div class="diff">
      {lines.slice(0, most).map(({ kind, text, number }, index) => (
        <div key={index} class={kind} data-line={number}>
          <span>{text}</span>
        </div>
      ))}
      {lines.length === 0 && <div class="remark">An empty file</div>}
      {lines.length > most && (
        <More label={`Show more of ${counted(lines.length, "line")}`} onClick={() => setMost(4 * most)} />
      )}
    </div>
  );
}

export function Tally({ lines }: { lines: Line[] }): JSX.Element {
  const count = (wanted: Line["kind"]) => lines.filter(({ kind }) => kind === wanted).length.toLocaleString();
  return (
    <span class="tally">
      <span class="good">+{count("added")}</span> <span class="bad">−{count("removed")}</span>
    </span>
  );
}

interface FileProps {
  path: string;
  facts: ComponentChildren;
  /** Goes beside the heading, since a control cannot be inside it. */
  control?: ComponentChildren;
  children: ComponentChildren;
}

export function ChangedFile({ path, facts, control, children }: FileProps): JSX.Element {
  return (
    <div class="card changed">
      <details open>
        <summary>
          <code>{path}</code> {facts}
        </summary>
        {children}
      </details>
      {control}
    </div>
  );
}

interface FewProps<T> {
  files: T[];
  /** Fetches more of the diff, if there is more. */
  readOn?: (() => void) | undefined;
  children(file: T): ComponentChildren;
}

export function FewAtATime<T>({ files, readOn, children }: FewProps<T>): JSX.Element {
  const [most, setMost] = useState(FILES_AT_ONCE);
  return (
    <>
      {files.slice(0, most).map(children)}
      {files.length > most ? (
        <More label="Show more files" onClick={() => setMost(2 * most)} />
      ) : (
        readOn && <More label="Show more of the diff" onClick={readOn} />
      )}
    </>
  );
}

export function LeftOut({ left_out, ignored }: Omitted): JSX.Element | null {
  if (left_out.length + ignored === 0) return null;
  return (
    <ul class="notice" aria-label="Left out">
      {left_out.map(({ path, reason }) => (
        <li key={path}>
          Left out <code>{path}</code>: {reason}.
        </li>
      ))}
      {ignored > 0 && (
        <li>Left out {counted(ignored, "change")} that git ignores. Files has what was written.</li>
      )}
    </ul>
  );
}
