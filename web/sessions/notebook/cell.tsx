import type { ComponentChildren, JSX } from "preact";
import type { Cell } from "../../../src/features/notebooks/page/shapes.ts";
import type { CodeSession } from "../../api.ts";
import { dotted, duration } from "../../format.ts";
import { Code } from "../../parts/code.tsx";
import { Badge, Message, When } from "../../parts/text.tsx";
import { fileLink } from "../files/links.tsx";
import { Cancel, GoBack, type WayBack } from "./cell-actions.tsx";
import { Outputs } from "./outputs.tsx";

const VERDICTS = {
  OK: "ok",
  RTE: "error",
  TLE: "timeout",
  MLE: "memory",
  OLE: "output",
  CANCELLED: "cancelled",
};
const FATES = {
  undone: "A roll-back undid this run, so the session no longer has its work.",
  lost: "Its worker ended before saving, so the session no longer has the variables that this run set.",
};
const FILES_IN_VIEW = 8;

interface Props {
  session: CodeSession;
  cell: Cell;
  isBusy: boolean;
  onUndone(wayBack: WayBack): void;
  children: ComponentChildren;
}

export function CellView({ session, cell, isBusy, onUndone, children }: Props): JSX.Element {
  const { run_id, number, language, verdict, fate, by, duration_ms, files = [], blocked } = cell;
  const who = by?.person === "local" ? undefined : by?.person;
  const where = by && { mcp: "", page: "on the page", command: "by a command" }[by.via];
  const links = (paths: string[]) =>
    paths.map((path) => (
      <a key={path} href={fileLink(session.session_id, path)}>
        {path}
      </a>
    ));
  return (
    <article id={run_id} class={`card cell ${fate ?? ""}`} aria-label={`Run ${number}`}>
      <header class="buttons">
        <strong>Run {number}</strong>
        <Badge word={verdict ? VERDICTS[verdict] : cell.is_queued ? "queued" : "running"} />
        {fate && <span class="badge warn">{fate}</span>}
        <span class="meta">
          {dotted(
            language,
            who,
            where,
            cell.restart && "after a restart",
            !!duration_ms && duration(duration_ms),
          )}{" "}
          · <When at={cell.submitted_at} />
        </span>
        {children}
        {!verdict && <Cancel runId={run_id} label="Cancel" />}
        {verdict && <GoBack session={session} cell={cell} isBusy={isBusy} onUndone={onUndone} />}
      </header>
      {fate && <p class="meta">{FATES[fate]}</p>}
      <Code language={language} text={cell.code} />
      {cell.cut && <p class="meta">Only the start of this code was stored.</p>}
      {cell.stdin && (
        <details>
          <summary class="meta">Its standard input</summary>
          <pre>{cell.stdin}</pre>
        </details>
      )}
      {!cell.is_queued && <Outputs sessionId={session.session_id} cell={cell} />}
      {blocked && (
        <p class="notice warn said">
          <Message text={`Blocked by ${blocked.what}. ${blocked.remedy}`} />
        </p>
      )}
      {files.length > 0 && <p class="meta">Made: {links(files.slice(0, FILES_IN_VIEW))}</p>}
      {files.length > FILES_IN_VIEW && (
        <details>
          <summary class="meta">More files</summary>
          <p class="meta">{links(files.slice(FILES_IN_VIEW))}</p>
        </details>
      )}
    </article>
  );
}
