import type * as z from "zod";
import { LARGEST_PAGE } from "../../core/paging.ts";
import type { Settings } from "../../core/settings/settings.ts";
import type { Result, Returned } from "../../core/tool.ts";
import { type historyOutput, sessionHistory, type shownRun } from "../../features/sessions/history-tools.ts";
import { type JsonOption, printable, printRemarks, UsageError } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

type Run = z.infer<typeof shownRun>;

interface Options extends JsonOption {
  query?: string;
  variable?: string;
  run?: string;
  last?: string;
}

export async function history(settings: Settings, session: string, options: Options): Promise<void> {
  if (options.last !== undefined && !/^[1-9]\d*$/.test(options.last))
    throw new UsageError("--last takes a whole number from 1, such as 20.");
  const most = Number(options.last ?? Number.POSITIVE_INFINITY);
  const client = await ToolClient.open(settings);
  const session_id = await client.sessionIdOf(session);
  const notes = new Set<string>();

  async function* pages(input: Result): AsyncGenerator<Run[]> {
    for (let cursor: string | null | undefined; cursor !== null; ) {
      const page = await client.ask<Returned<typeof historyOutput>>(sessionHistory, {
        session_id,
        ...input,
        cursor,
      });
      if (page.note && !(input.run_id && page.next_cursor)) notes.add(page.note);
      cursor = page.next_cursor;
      yield page.runs;
    }
  }

  async function whole(input: Result): Promise<Run> {
    const parts: Run[] = [];
    for await (const runs of pages(input)) parts.push(...runs);
    return joined(parts);
  }

  const { query, variable, run: run_id } = options;
  const runs: Run[] = [];
  let count = 0;
  const show = (run: Run) => {
    count++;
    if (options.json) runs.push(run);
    else console.log(printable(describe(run)));
  };
  if (run_id) show(await whole({ run_id, query, variable }));
  else {
    for await (const page of pages({ query, variable, page_size: Math.min(most, LARGEST_PAGE) })) {
      for (const run of page.slice(0, most - count)) {
        const code = run.code_truncated ? (await whole({ run_id: run.run_id })).code : run.code;
        show({ ...run, code, code_truncated: undefined });
      }
      if (count >= most) break;
    }
  }
  if (options.json)
    console.log(JSON.stringify({ ok: true, session_id, runs, note: [...notes].join(" ") || undefined }));
  else
    printRemarks([
      ...(count === 0 ? [query || variable ? "No run matches." : "No runs yet."] : []),
      ...notes,
    ]);
}

function joined(parts: Run[]): Run {
  const outputs: NonNullable<Run["outputs"]> = [];
  for (const output of parts.flatMap((part) => part.outputs ?? [])) {
    const last = outputs.at(-1);
    if (output.continued && last) last.text += output.text;
    else outputs.push(output);
  }
  const stdin = parts.map((part) => part.stdin ?? "").join("") || undefined;
  return { ...(parts[0] as Run), stdin, outputs };
}

function describe(run: Run): string {
  const { number, run_id, language, verdict, fate, submitted_at, by, files, stdin, outputs = [] } = run;
  const heading = [
    `[${number}]`,
    run_id,
    language,
    verdict ?? "running",
    fate,
    run.undoable && "undoable",
    run.restart && "after a restart",
    run.cut && "cut",
    submitted_at,
    by && `by ${[by.person, `(${by.via})`].filter(Boolean).join(" ")}`,
  ];
  const under = (label: string, text: string) =>
    `#   ${label}: ${text.trimEnd().replaceAll("\n", "\n#     ")}`;
  const lines = [
    `# ${heading.filter(Boolean).join("  ")}`,
    run.code.replaceAll("\r\n", "\n").trimEnd(),
    stdin && under("stdin", stdin),
    run.last_words && under("ended with", run.last_words),
    ...outputs.map(({ kind, text, data }) =>
      under(data ? `${kind} (${Object.keys(data).join(", ")})` : kind, text),
    ),
    run.blocked && under("blocked by", run.blocked.what),
    files && under("created", files.join(", ")),
    run.outputs_dropped && under("outputs", "some or all have gone, as the oldest do"),
  ];
  return `${lines.filter(Boolean).join("\n")}\n`;
}
