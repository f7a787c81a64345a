import { literalPattern } from "../../../core/text.ts";
import { pacer } from "../../../core/timing.ts";
import type { Database } from "../../../infra/db/schema.ts";
import type { Hit } from "../index/search-engine.ts";
import { bestHits, labelledWith, literalHits, rarestFirst } from "../index/search-index.ts";
import { WatchStore } from "../index/watch-store.ts";
import type { Row } from "../rows/shapes.ts";
import { fold, snippetOf, type Term, termsOf } from "../transcripts/search-text.ts";

// About what a rare word in a short prompt scores.
const LABEL_SCORE = 10;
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
  /** Reads the text that matched. That costs a query, so it is left until the row is on a page. */
  match(): Promise<NonNullable<Row["match"]>>;
}

type Hits = Map<string, Hit>;

const bySession = (hits: Hit[]): Hits => new Map(hits.map((hit) => [hit.session_id, hit]));

/** A session matches when every term is somewhere in it. Terms in one message count twice. */
export class Search {
  private constructor(
    private readonly db: Database,
    private readonly patterns: RegExp[],
    private readonly hitsByTerm: Hits[],
    private readonly together: Hits = new Map(),
    /** The only sessions that can match. Undefined for a query without words, which no index can narrow. */
    readonly candidates?: string[],
  ) {}

  static async for(db: Database, personId: string, query: string): Promise<Search> {
    const terms = termsOf(query);
    if (terms.length > 0) return Search.forTerms(db, personId, terms);
    const literal = query.replaceAll("\0", "").toWellFormed();
    const hits = literal ? await literalHits(db, personId, literal) : [];
    return new Search(db, [new RegExp(literalPattern(literal) || "$^")], [bySession(hits)]);
  }

  /** Once the rarer terms have left few sessions, a common one is ranked in those alone. */
  private static async forTerms(db: Database, personId: string, terms: Term[]): Promise<Search> {
    const pace = pacer();
    const hitsOf = new Map<Term, Hits>();
    let candidates: string[] | undefined;
    for (const term of await rarestFirst(db, personId, terms)) {
      const few = candidates && candidates.length <= FEW_SESSIONS ? candidates : undefined;
      const hits = bySession(await bestHits(db, personId, [term], few));
      hitsOf.set(term, hits);
      await pace();
      if (few) continue;
      const ofTerm = new Set([...hits.keys(), ...(await labelledWith(db, personId, term))]);
      candidates = candidates?.filter((id) => ofTerm.has(id)) ?? [...ofTerm];
    }
    const together = bySession(terms.length > 1 ? await bestHits(db, personId, terms) : []);
    const patterns = terms.map(({ pattern }) => pattern);
    const hitsByTerm = terms.map((term) => hitsOf.get(term) ?? new Map());
    return new Search(db, patterns, hitsByTerm, together, candidates);
  }

  in({ id, labels }: Searched): Found | undefined {
    const { patterns } = this;
    const folded = labels.map((text) => fold(text.normalize()));
    const labelsByTerm = patterns.map((pattern) => folded.findIndex((text) => pattern.test(text)));
    const hits = this.hitsByTerm.map((byId) => byId.get(id));
    if (hits.some((hit, index) => !hit && labelsByTerm[index] === -1)) return undefined;
    const labelHits = labelsByTerm.filter((label) => label >= 0);
    const together = this.together.get(id);
    const score = [...hits, together].reduce(
      (sum, hit) => sum + (hit?.score ?? 0),
      LABEL_SCORE * labelHits.length,
    );
    const match = async () => {
      const best = together ?? hits.toSorted((a, b) => (b?.score ?? 0) - (a?.score ?? 0))[0];
      const item = best && (await new WatchStore(this.db).item(best.item_id));
      const [label = 0] = labelHits;
      const { in: place, text } = item
        ? { in: item.kind === "aside" ? "subagent" : item.kind, text: item.text }
        : { in: label === 0 ? "title" : "branch", text: labels[label] ?? "" };
      return { in: place, snippet: snippetOf(text, patterns) };
    };
    return { score, match };
  }
}
