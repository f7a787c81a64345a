import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { call, type Results } from "../../api.ts";
import { dotted, duration } from "../../format.ts";
import { HINTS } from "../../hints.ts";
import { SECOND, useLive } from "../../live.ts";
import { Action } from "../../parts/actions.tsx";
import { Badge, Empty, Loaded, When } from "../../parts/text.tsx";

type Summary = Results["session_inspect"]["runs"][number];

const OPEN_AT_FIRST = 3;
const OUTPUT_KB = { usual: 32, most: 1024 };
const WORDS = {
  OK: "ok",
  RTE: "error",
  TLE: "timeout",
  MLE: "memory",
  OLE: "output",
  CANCELLED: "cancelled",
};

export function Runs({ runs }: { runs: Summary[] }): JSX.Element {
  if (runs.length === 0) return <Empty title="Nothing has run yet" text={HINTS.noRuns} />;
  return (
    <>
      {runs.map((run, index) => (
        <Run key={run.run_id} run={run} startsOpen={index < OPEN_AT_FIRST} />
      ))}
    </>
  );
}

function Run({ run, startsOpen }: { run: Summary; startsOpen: boolean }): JSX.Element {
  const [isOpen, setOpen] = useState(startsOpen);
  return (
    <details class="card run" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <code>{run.code}</code>
        <span class="meta">
          {dotted(run.language, run.duration_ms !== null && duration(run.duration_ms))} ·{" "}
          <When at={run.submitted_at} />
        </span>
        <Badge word={run.verdict ? WORDS[run.verdict] : "running"} />
      </summary>
      {isOpen && <Output runId={run.run_id} />}
    </details>
  );
}

function Output({ runId: run_id }: { runId: string }): JSX.Element {
  const [max_output_kb, setKb] = useState(OUTPUT_KB.usual);
  const live = useLive(
    () => call("run_inspect", { run_id, max_output_kb }),
    (run) => (run?.state === "finished" ? Number.POSITIVE_INFINITY : SECOND / 2),
    [max_output_kb],
  );
  const cancel = async () =>
    (await call("run_cancel", { run_id })).cancelled
      ? "Interrupted the run."
      : "The run had ended by itself.";
  return (
    <div class="output">
      <Loaded live={live}>
        {(run) => (
          <>
            {run.recovered && <p class="notice">{run.recovered.why}</p>}
            <Stream text={run.stdout} follows={run.state === "running"} />
            <Stream text={run.result} />
            <Stream text={run.stderr} follows={run.state === "running"} tone={run.ok ? "quiet" : "bad"} />
            {run.pictures?.map(({ mimeType, data }, index) => (
              <img
                key={data}
                class="picture"
                src={`data:${mimeType};base64,${data}`}
                alt={`Figure ${index + 1} of this run`}
              />
            ))}
            {run.blocked && (
              <p class="notice warn said">
                Blocked by {run.blocked.what}. {run.blocked.remedy}
              </p>
            )}
            {run.output_truncated && max_output_kb < OUTPUT_KB.most && (
              <button type="button" onClick={() => setKb(OUTPUT_KB.most)}>
                Show up to 1 MB
              </button>
            )}
            {run.state === "running" ? (
              <div class="buttons">
                <Action label="Cancel" act={cancel} />
                {run.queued && <span class="quiet">Waiting for an earlier run.</span>}
              </div>
            ) : (
              !(run.stdout || run.stderr || run.result || run.pictures) && <p class="quiet">No output.</p>
            )}
          </>
        )}
      </Loaded>
    </div>
  );
}

/** Keeps to the end of growing output, unless the person has scrolled up. */
function Stream({
  text,
  follows,
  tone,
}: {
  text: string | undefined;
  follows?: boolean;
  tone?: string;
}): JSX.Element | null {
  const box = useRef<HTMLPreElement>(null);
  const { scrollHeight = 0, scrollTop = 0, clientHeight = 0 } = box.current ?? {};
  const wasAtEnd = scrollHeight - scrollTop - clientHeight < 8;
  useLayoutEffect(() => {
    if (follows && wasAtEnd) box.current?.scrollTo(0, box.current.scrollHeight);
  });
  return text ? (
    <pre ref={box} class={tone}>
      {text}
    </pre>
  ) : null;
}
