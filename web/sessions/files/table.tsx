import Papa from "papaparse";
import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { counted } from "../../format.ts";
import { More } from "../../parts/actions.tsx";

const CELLS_AT_ONCE = 2000;
const NUMBER = /^[-+]?[\d.,]+(e[-+]?\d+)?%?$/i;

interface Props {
  text: string;
  /** Reads further, when the text is only the file's start. */
  readOn: (() => void) | undefined;
}

export function Table({ text, readOn }: Props): JSX.Element {
  const [steps, setSteps] = useState(1);
  const { head, rows, width, isBroken } = useMemo(() => {
    const { data, errors } = Papa.parse<string[]>(text, { skipEmptyLines: true });
    // The last row of a file's start may be cut.
    const [head = [], ...rows] = readOn ? data.slice(0, -1) : data;
    const width = rows.reduce((most, row) => Math.max(most, row.length), head.length);
    const isBroken = errors.some(
      ({ code }) => code === "InvalidQuotes" || (code === "MissingQuotes" && !readOn),
    );
    return { head, rows, width, isBroken };
  }, [text, !readOn]);
  const step = Math.max(5, Math.min(200, Math.floor(CELLS_AT_ONCE / width)));
  const shown = rows.slice(0, steps * step);
  const columns = Array.from({ length: width }, (_, index) => index);
  const isNumeric = columns.map((at) => shown.every((row) => !row[at] || NUMBER.test(row[at])));
  function more(): void {
    if (shown.length < rows.length) setSteps(steps + 1);
    if (shown.length + step > rows.length) readOn?.();
  }
  return (
    <>
      {isBroken && <p class="notice warn">Its quotes do not match, so some rows may be split wrongly.</p>}
      <section class="card sheet" aria-label="Rows">
        <table>
          <thead>
            <tr>
              {columns.map((at) => (
                <th key={at} class={isNumeric[at] ? "number" : undefined}>
                  {head[at]}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.map((row, index) => (
              <tr key={index}>
                {columns.map((at) => (
                  <td key={at} class={isNumeric[at] ? "number" : undefined}>
                    {row[at]}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </section>
      <p class="meta">
        {readOn
          ? `The first ${counted(shown.length, "row")}`
          : `${shown.length < rows.length ? `${shown.length.toLocaleString()} of ` : ""}${counted(rows.length, "row")}`}
      </p>
      {(readOn || shown.length < rows.length) && <More onClick={more} />}
    </>
  );
}
