import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Shown } from "../../../src/features/notebooks/export/shown-forms.ts";
import type { Cell, CellOutputs } from "../../../src/features/notebooks/page/shapes.ts";
import { call } from "../../api.ts";
import { SECOND, useLive } from "../../live.ts";
import { More } from "../../parts/actions.tsx";
import { Markdown } from "../../parts/markdown.tsx";
import { RichFrame } from "../../parts/rich-frame.tsx";
import { Loaded } from "../../parts/text.tsx";
import { Chart } from "./chart.tsx";

const FIRST_PIECES = 30;
const LIVE_KB = 64;

/** A run's outputs as they come, and once it has ended, as the history has them. */
export function Outputs({ sessionId, cell }: { sessionId: string; cell: Cell }): JSX.Element {
  const { run_id, state } = cell;
  const [most, setMost] = useState(FIRST_PIECES);
  const wasWatched = useRef(state === "running").current;
  // Stored outputs can be large, so each action on the page does not fetch them again.
  const stored = useRef(new Map<number, CellOutputs>()).current;
  async function load(): Promise<CellOutputs & { isCut?: boolean | undefined }> {
    const read =
      stored.get(most) ?? (await call("notebook_outputs", { session_id: sessionId, run_id, most }));
    if (read.is_withheld) return excerptOf(run_id);
    if (state !== "running") stored.set(most, read);
    return read;
  }
  const live = useLive(
    load,
    (read) => (!read ? 3 * SECOND : state === "running" ? SECOND / 2 : Number.POSITIVE_INFINITY),
    [state, most],
  );
  const box = useRef<HTMLDivElement>(null);
  const bottom = box.current?.getBoundingClientRect().bottom ?? -1;
  const wasEndInView = bottom >= 0 && bottom <= innerHeight;
  useLayoutEffect(() => {
    const hasGrownOut = (box.current?.getBoundingClientRect().bottom ?? 0) > bottom + 1;
    if (wasWatched && wasEndInView && hasGrownOut && most === FIRST_PIECES)
      box.current?.nextElementSibling?.scrollIntoView({ block: "nearest" });
  });
  const draw = (outputs: Shown[], follows: boolean) =>
    outputs.map((output, index) => <Output key={index} output={output} follows={follows} />);
  return (
    <>
      <div class="outputs" ref={box}>
        <Loaded live={live}>
          {({ outputs, ending, outputs_dropped, isCut }) => (
            <>
              {draw(outputs, wasWatched && !ending)}
              {ending && (
                <More label="Show more of the output in between" onClick={() => setMost(most * 3)} />
              )}
              {ending && draw(ending, true)}
              {isCut && (
                <p class="meta">This is a part of its output so far. All of it shows when the run ends.</p>
              )}
              {outputs_dropped && (
                <p class="meta">
                  Some or all of its output was dropped, to keep the history within its size.
                </p>
              )}
            </>
          )}
        </Loaded>
      </div>
      <span class="outputs-end" />
    </>
  );
}

async function excerptOf(run_id: string): Promise<CellOutputs & { isCut: boolean | undefined }> {
  const run = await call("run_inspect", { run_id, max_output_kb: LIVE_KB });
  const texts = (["stdout", "stderr", "result"] as const).flatMap((stream): Shown[] =>
    run[stream] ? [{ form: "text", stream, text: run[stream] }] : [],
  );
  const pictures = (run.pictures ?? []).map(
    ({ mimeType, data }, index): Shown => ({
      form: "picture",
      url: `data:${mimeType};base64,${data}`,
      text: `Figure ${index + 1}`,
    }),
  );
  return {
    outputs: [...texts, ...pictures],
    ending: undefined,
    outputs_dropped: undefined,
    is_withheld: true,
    isCut: Boolean(texts.length + pictures.length),
  };
}

function Output({ output, follows }: { output: Shown; follows: boolean }): JSX.Element {
  switch (output.form) {
    case "text":
      return (
        <Stream text={output.text} stream={output.stream} follows={follows || output.stream === "error"} />
      );
    case "picture":
      return <img class="picture" src={output.url} alt={output.text} />;
    case "chart":
      return <Chart figure={output.text} />;
    case "html":
      return <RichFrame html={output.text} />;
    case "markdown":
      return <Markdown text={output.text} />;
    case "scripted":
      return (
        <>
          <pre>{output.text}</pre>
          <p class="meta">
            This output needs its own scripts or the network, which the page does not allow. Download{" "}
            {output.file ?? "the notebook"} to see it.
          </p>
        </>
      );
  }
}

/** Keeps to the end of the text, unless the person has scrolled up. */
function Stream({ text, stream, follows }: { text: string; stream: string; follows: boolean }): JSX.Element {
  const box = useRef<HTMLPreElement>(null);
  const { scrollHeight = 0, scrollTop = 0, clientHeight = 0 } = box.current ?? {};
  const wasAtEnd = scrollHeight - scrollTop - clientHeight < 8;
  useLayoutEffect(() => {
    if (follows && wasAtEnd) box.current?.scrollTo(box.current.scrollLeft, box.current.scrollHeight);
  }, [text]);
  return (
    <pre ref={box} class={stream}>
      {text}
    </pre>
  );
}
