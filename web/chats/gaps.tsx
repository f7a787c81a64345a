import type { JSX } from "preact";
import { formatBytes } from "../format.ts";
import { Message } from "../parts/text.tsx";

interface GapsProps {
  indexing: { bytes_left: number } | undefined;
  warnings?: string[];
}

/** Why what follows may lack something. */
export function Gaps({ indexing, warnings = [] }: GapsProps): JSX.Element {
  return (
    <>
      {indexing && <p class="notice">Still reading transcripts: {formatBytes(indexing.bytes_left)} to go.</p>}
      {warnings.map((warning) => (
        <p key={warning} class="notice warn">
          <Message text={warning} />
        </p>
      ))}
    </>
  );
}
