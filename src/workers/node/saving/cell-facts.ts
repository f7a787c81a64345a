/** Reads a cell's text for what a function's own text does not say. */
import { parse } from "acorn";
import { OPTIONS, walk } from "./syntax.ts";

type Span = [start: number, end: number];

export interface CellFacts {
  strict: Span[];
  /** Where function declarations start. */
  declarations: Set<number>;
  /** The cell's string literals. A module that the cell wrote appears in its text, but only in these. */
  strings: Span[];
}

export function readCell(text: string): CellFacts {
  const facts: CellFacts = { strict: [], declarations: new Set(), strings: [] };
  const tree = parse(text, { ...OPTIONS, allowAwaitOutsideFunction: true, allowReturnOutsideFunction: true });
  walk([tree], (node) => {
    if (node.type === "FunctionDeclaration") facts.declarations.add(node.start);
    if (node.type === "Literal") facts.strings.push([node.start, node.end]);
    if (node.type === "TemplateElement") facts.strings.push([node.start - 1, node.end]);
    const statements = node.type === "Program" || node.type === "BlockStatement" ? node.body : [];
    const isStrict = statements.some((each) => "directive" in each && each.directive === "use strict");
    if (isStrict || node.type === "ClassBody") facts.strict.push([node.start, node.end]);
  });
  return facts;
}

/** Where `source` stands in the cell as code, or -1. */
export function positionOf(source: string, text: string, { strings }: CellFacts): number {
  let at = text.indexOf(source);
  while (at >= 0 && liesInAny(strings, at)) at = text.indexOf(source, at + 1);
  return at;
}

export function liesInAny(spans: Span[], at: number): boolean {
  return spans.some(([start, end]) => start < at && at < end);
}
