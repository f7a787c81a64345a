import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Variable } from "../../src/device/sessions.ts";
import { call } from "../api.ts";
import { counted, dotted, formatBytes } from "../format.ts";
import { SECOND, useLive, useSettled } from "../live.ts";
import { More } from "../parts/actions.tsx";
import { Empty, Listing, Loaded, Message } from "../parts/text.tsx";
import type { TabProps } from "./tab.ts";

const AT_ONCE = 200;

export function Variables({ session: { session_id, state, last_used_at } }: TabProps): JSX.Element {
  const [typed, setTyped] = useState("");
  const [most, setMost] = useState(AT_ONCE);
  const query = useSettled(typed.trim());
  const live = useLive(
    () => call("session_variables", { session_id, query: query || undefined, most }),
    (page) => (page && state === "hibernated" ? Number.POSITIVE_INFINITY : 3 * SECOND),
    [query, most, state, last_used_at],
  );
  return (
    <Loaded live={live}>
      {({ variables, matches, total, undescribed, lost, note }) => (
        <div class="variables">
          {note && (
            <p class={lost.length > 0 ? "notice warn" : "notice"}>
              <Message text={note} />
            </p>
          )}
          <Listing title="Lost" items={lost}>
            {({ name, reason }) => (
              <span>
                <code>{name}</code> <span class="quiet">{reason}</span>
              </span>
            )}
          </Listing>
          {total === 0 && !note && (
            <Empty title="No variables" text="They appear here as code defines them." />
          )}
          {(total > 0 || typed) && (
            <div class="buttons">
              <input
                type="search"
                aria-label="Search the variables"
                placeholder="Search by name"
                maxLength={200}
                value={typed}
                onInput={(event) => setTyped(event.currentTarget.value)}
              />
              <span class="meta">
                {variables.length < total && `${variables.length} of `}
                {counted(total, "variable")}
              </span>
            </div>
          )}
          {variables.length > 0 && (
            <ul class="lines">
              {variables.map((variable) => (
                <Row
                  key={`${variable.language} ${variable.name}`}
                  sessionId={session_id}
                  variable={variable}
                />
              ))}
            </ul>
          )}
          {matches > variables.length && <More onClick={() => setMost(most + 2 * AT_ONCE)} />}
          {undescribed > 0 && (
            <p class="meta">{undescribed} more are not described. Run a cell to see one of them.</p>
          )}
        </div>
      )}
    </Loaded>
  );
}

function Row({ sessionId, variable }: { sessionId: string; variable: Variable }): JSX.Element {
  const { name, type, language, value, shape, size, bytes, dtype, columns } = variable;
  const [isOpen, setOpen] = useState(false);
  const extent =
    shape?.map((length) => length.toLocaleString()).join(" × ") ??
    (size === undefined ? bytes !== undefined && formatBytes(bytes) : `length ${size.toLocaleString()}`);
  return (
    <li>
      <code class="name">{name}</code>
      <span class="value">
        {columns ? (
          <button
            type="button"
            aria-expanded={isOpen}
            aria-label={`Columns and first rows of ${name}`}
            onClick={() => setOpen(!isOpen)}
          >
            Columns and first rows
          </button>
        ) : (
          <code>{value}</code>
        )}
      </span>
      <span class="meta">{dotted(type, dtype, extent, language !== "python3" && language)}</span>
      {isOpen && columns && (
        <Frame sessionId={sessionId} name={name} columns={columns} width={shape?.[1] ?? 0} />
      )}
    </li>
  );
}

function Frame({
  sessionId,
  name,
  columns,
  width,
}: {
  sessionId: string;
  name: string;
  columns: string[];
  width: number;
}): JSX.Element {
  const live = useLive(() => call("frame_rows", { session_id: sessionId, variable: name }), 3 * SECOND);
  return (
    <div class="frame">
      <p class="meta">{dotted(...columns, width > columns.length && `and ${width - columns.length} more`)}</p>
      <Loaded live={live}>
        {({ rows }) => {
          if (!rows)
            return (
              <p class="meta">Its rows show while the session is awake and idle. Running a cell wakes it.</p>
            );
          const [names, ...first] = rows;
          if (!names) return <p class="meta">Its rows could not be read. Run a cell to see them.</p>;
          const row = (cells: string[], Cell: "th" | "td") =>
            cells.map((cell, index) => <Cell key={index}>{cell}</Cell>);
          return (
            <div class="rows">
              <table aria-label={`First rows of ${name}`}>
                <thead>
                  <tr>{row(names, "th")}</tr>
                </thead>
                <tbody>
                  {first.map((cells, index) => (
                    <tr key={index}>{row(cells, "td")}</tr>
                  ))}
                </tbody>
              </table>
            </div>
          );
        }}
      </Loaded>
    </div>
  );
}
