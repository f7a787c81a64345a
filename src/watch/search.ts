import { literalPattern } from "../core/text.ts";
import { pacer } from "../core/timing.ts";
import type { Database } from "../db/schema.ts";
import type { Hit } from "./index/search-engine.ts";
import { bestHits, literalHits } from "./index/search-index.ts";
import { fold, snippetOf, termsOf } from "./search-text.ts";
import type { Row } from "./shapes.ts";
import type { WatchStore } from "./store.ts";

// About what a rare word in a short prompt scores.
const LABEL_SCORE = 10;

export interface Searched {
  row: Row;
  branches: string[];
}

export interface Found {
  score: number;
  /** Reads the text that matched, so it is left until the row is on a page. */
  match(): Promise<NonNullable<Row["match"]>>;
}

/** A session matches when every term is somewhere in it. Terms in one message count twice. */
export async function search(
  db: Database,
  store: WatchStore,
  personId: string,
  query: string,
  sessions: Searched[],
): Promise<Map<string, Found>> {
  const pace = pacer();
  const terms = termsOf(query);
  const literal = query.replaceAll("\0", "").toWellFormed();
  const bySession = (hits: Hit[]) => new Map(hits.map((hit) => [hit.session_id, hit]));
  const patterns =
    terms.length > 0 ? terms.map(({ pattern }) => pattern) : [new RegExp(literalPattern(literal) || "$^")];
  const hitsByTerm: Map<string, Hit>[] =
    terms.length > 0 ? [] : [bySession(literal ? await literalHits(db, personId, literal) : [])];
  for (const term of terms) {
    hitsByTerm.push(bySession(await bestHits(db, personId, [term])));
    await pace();
  }
  const together = bySession(terms.length > 1 ? await bestHits(db, personId, terms) : []);

  const found = new Map<string, Found>();
  for (const { row, branches } of sessions) {
    const id = row.claude_code_session_id;
    const labels = [{ in: "title", text: row.title }, ...branches.map((text) => ({ in: "branch", text }))];
    const labelHits = patterns.map((pattern) =>
      labels.find(({ text }) => pattern.test(fold(text.normalize()))),
    );
    const hits = hitsByTerm.map((byId) => byId.get(id));
    if (!hits.every((hit, index) => hit || labelHits[index])) continue;
    const score = [...hits, together.get(id)].reduce(
      (sum, hit) => sum + (hit?.score ?? 0),
      LABEL_SCORE * labelHits.filter(Boolean).length,
    );
    const best = together.get(id) ?? hits.toSorted((a, b) => (b?.score ?? 0) - (a?.score ?? 0))[0];
    const match = async () => {
      const item = best && (await store.item(best.item_id));
      const { in: place, text } = item
        ? { in: item.kind === "aside" ? "subagent" : item.kind, text: item.text }
        : (labelHits.find(Boolean) ?? { in: "title", text: row.title });
      return { in: place, snippet: snippetOf(text, patterns) };
    };
    found.set(id, { score, match });
  }
  return found;
}
