import { literalPattern } from "../../../core/text.ts";
import { pacer } from "../../../core/timing.ts";
import type { Database } from "../../../infra/db/schema.ts";
import type { Hit } from "../index/search-engine.ts";
import { bestHits, labelledWith, literalHits, rarestFirst } from "../index/search-index.ts";
import { WatchStore } from "../index/watch-store.ts";
import type { Row } from "../rows/shapes.ts";
import { type Term, termsOf } from "../transcripts/query.ts";
import { fold, snippetOf } from "../transcripts/search-text.ts";

// About what a rare word in a short prompt scores.
const LABEL_SCORE = 10;
// More than any mention of the id in another chat.
const OWN_ID_SCORE = 1000;
const FEW_SESSIONS = 50;

export interface Searched {
  id: string;
  /** The session's title, and then its branches. */
  labels: string[];
  activeMs: number | null;
  isListing: boolean;
}

export interface Found {
  score: number;
  /** The words of the query that the session lacks. */
  missing: string[];
  /** Reads the text that matched. That costs a query, so it is left until the row is on a page. */
  match(): Promise<NonNullable<Row["match"]>>;
}

type Hits = Map<string, Hit>;
type Sought = Pick<Term, "text" | "pattern" | "isQuoted" | "idStart">;

const bySession = (hits: Hit[]): Hits => new Map(hits.map((hit) => [hit.session_id, hit]));
const mostMissing = (terms: Sought[]) => Math.ceil(terms.length / 2) - 1;

/** A session matches when it has every quoted term, and over half of all. Terms in one message count twice. */
export class Search {
  private constructor(
    private readonly db: Database,
    private readonly terms: Sought[],
    private readonly hitsByTerm: Hits[],
    private readonly together: Hits = new Map(),
    /** The only sessions that can match. Undefined for a query without words, which no index can narrow. */
    readonly candidates?: string[],
  ) {}

  static async for(db: Database, personId: string, query: string): Promise<Search> {
    const terms = termsOf(query);
    if (terms.length > 0) return Search.forTerms(db, personId, terms);
    const text = query.replaceAll("\0", "").toWellFormed();
    const hits = text ? await literalHits(db, personId, text) : [];
    const pattern = new RegExp(literalPattern(text) || "$^");
    return new Search(db, [{ text, pattern, isQuoted: true, idStart: undefined }], [bySession(hits)]);
  }

  /** Once the rarer terms have left few sessions, a common one is ranked in those alone. */
  private static async forTerms(db: Database, personId: string, terms: Term[]): Promise<Search> {
    const pace = pacer();
    const hitsOf = new Map<Term, Hits>();
    const termsFound = new Map<string, number>();
    let candidates: string[] | undefined;
    for (const term of await rarestFirst(db, personId, terms)) {
      const few = candidates && candidates.length <= FEW_SESSIONS ? candidates : undefined;
      const hits = bySession(await bestHits(db, personId, [term], few));
      hitsOf.set(term, hits);
      await pace();
      if (few) continue;
      for (const id of new Set([...hits.keys(), ...(await labelledWith(db, personId, term))]))
        termsFound.set(id, (termsFound.get(id) ?? 0) + 1);
      const fewest = hitsOf.size - mostMissing(terms);
      if (fewest > 0) candidates = [...termsFound].flatMap(([id, count]) => (count >= fewest ? id : []));
    }
    const together = bySession(terms.length > 1 ? await bestHits(db, personId, terms) : []);
    const hitsByTerm = terms.map((term) => hitsOf.get(term) ?? new Map());
    return new Search(db, terms, hitsByTerm, together, candidates);
  }

  in({ id, labels }: Searched): Found | undefined {
    const { terms } = this;
    const folded = labels.map((text) => fold(text.normalize()));
    const labelsByTerm = terms.map(({ pattern }) => folded.findIndex((text) => pattern.test(text)));
    const hits = this.hitsByTerm.map((byId) => byId.get(id));
    const naming = terms.filter(({ idStart }) => idStart && id.startsWith(idStart));
    const lacking = terms.filter(
      (term, at) => !hits[at] && labelsByTerm[at] === -1 && !naming.includes(term),
    );
    if (lacking.length > mostMissing(terms) || lacking.some(({ isQuoted }) => isQuoted)) return undefined;
    const missing = lacking.map(({ text }) => text);
    const labelHits = labelsByTerm.filter((label) => label >= 0);
    const together = this.together.get(id);
    const score = [...hits, together].reduce(
      (sum, hit) => sum + (hit?.score ?? 0),
      LABEL_SCORE * labelHits.length + OWN_ID_SCORE * naming.length,
    );
    const place = async () => {
      if (naming.length === terms.length) return { in: "id", text: id };
      const best = together ?? hits.toSorted((a, b) => (b?.score ?? 0) - (a?.score ?? 0))[0];
      const item = best && (await new WatchStore(this.db).item(best.item_id));
      if (item) return { in: item.kind === "aside" ? "subagent" : item.kind, text: item.text };
      const [label = 0] = labelHits;
      return { in: label === 0 ? "title" : "branch", text: labels[label] ?? "" };
    };
    const match = async () => {
      const { text, ...where } = await place();
      const snippet = snippetOf(
        text,
        terms.map(({ pattern }) => pattern),
      );
      return { ...where, snippet, missing: missing.length > 0 ? missing : undefined };
    };
    return { score, missing, match };
  }
}
