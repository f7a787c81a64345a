/** The oracle for lineage: the picked runs, replayed in another worker, must give the same value. */
import type { Session } from "./agent.ts";

export interface Cell {
  code: string;
  language: string;
  restart?: boolean;
  isUnrelated?: boolean;
}

export function cellsOf(text: string, language: string): Cell[] {
  const parts = (text.startsWith("--") ? text : `--\n${text}`).split(/^--(.*)\n/m).slice(1);
  return parts.flatMap((mark, at) => {
    if (at % 2) return [];
    const word = mark.trim();
    const isOwn = ["", "drop", "restart"].includes(word);
    const code = parts[at + 1].trimEnd();
    return {
      code,
      language: isOwn ? language : word,
      restart: word === "restart",
      isUnrelated: word === "drop",
    };
  });
}

/** Each language starts afresh, so that one session serves many programs. Returns the runs' ids. */
export async function runAfresh(session: Session, cells: Cell[]): Promise<string[]> {
  const begun = new Set<string>();
  const ids: string[] = [];
  for (const { code, language, restart } of cells) {
    const worker = language === "typescript" ? "node" : language;
    ids.push((await session.run(code, { language, restart: restart || !begun.has(worker) })).run_id);
    begun.add(worker);
  }
  return ids;
}

export async function pickedIds(session: Session, variable: string): Promise<string[]> {
  const page = await session.call("session_history", { variable, page_size: 100 });
  if (!page.runs) throw new Error(JSON.stringify(page));
  return page.runs.map((run) => run.run_id).reverse();
}

export async function shown(session: Session, variable: string, language: string): Promise<string> {
  const code = {
    python3: `print(repr(${variable}))`,
    node: `console.log(${variable})`,
    bash: `echo "$${variable}"`,
  };
  const run = await session.run(code[language], { language });
  return run.ok ? run.stdout : `failed: ${run.stderr}`;
}
