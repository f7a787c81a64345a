import type { JSX } from "preact";
import type { Results } from "../api.ts";
import { formatBytes } from "../format.ts";
import { Empty, Loaded } from "../parts/text.tsx";
import type { TabProps } from "./tab.ts";

export function Variables({ details }: TabProps): JSX.Element {
  return <Loaded live={details}>{(loaded) => <Table details={loaded} />}</Loaded>;
}

function Table({ details: { variables, note } }: { details: Results["session_inspect"] }): JSX.Element {
  if (variables.length === 0)
    return <Empty title="No variables" text={note ?? "They appear here as code defines them."} />;
  return (
    <>
      {note && <p class="notice">{note}</p>}
      <table class="card">
        <thead>
          <tr>
            {["Name", "Type", "Size", "Language"].map((name) => (
              <th key={name}>{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {variables.map(({ name, type, language, shape, size, bytes }) => (
            <tr key={`${language} ${name}`}>
              <td>
                <code>{name}</code>
              </td>
              <td>{type}</td>
              <td>
                {shape?.map((length) => length.toLocaleString()).join(" × ") ??
                  size?.toLocaleString() ??
                  (bytes && formatBytes(bytes))}
              </td>
              <td class="quiet">{language}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}
