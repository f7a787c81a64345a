/** Reads a cell's text for what a function's own text does not say. */
import { type AnyNode, parse } from "acorn";
import { namesBoundBy } from "../variables/variables.ts";
import { OPTIONS, walk } from "./syntax.ts";

type Span = [start: number, end: number];

export interface CellFacts {
  /** The variables that a function assigns to without having declared them. */
  changeable: Set<string>;
  strict: Span[];
  /** Where function declarations start. */
  declarations: Set<number>;
  /** The cell's string literals. A module that the cell wrote appears in its text, but only in these. */
  strings: Span[];
}

export function readCell(text: string): CellFacts {
  const facts: CellFacts = { changeable: new Set(), strict: [], declarations: new Set(), strings: [] };
  const tree = parse(text, { ...OPTIONS, allowAwaitOutsideFunction: true, allowReturnOutsideFunction: true });
  const outermost = new Set<AnyNode>(
    tree.body.map((each) => (each.type === "ExpressionStatement" ? each.expression : each)),
  );
  walk([tree], (node) => {
    if (node.type === "FunctionDeclaration") facts.declarations.add(node.start);
    if (node.type === "Literal") facts.strings.push([node.start, node.end]);
    if (node.type === "TemplateElement") facts.strings.push([node.start - 1, node.end]);
    // Around the outermost functions there are only globals.
    if (hasOwnVariables(node) && !outermost.has(node))
      for (const name of outerTargetsOf(node)) facts.changeable.add(name);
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

function hasOwnVariables({ type }: AnyNode): boolean {
  return type.includes("Function") || type === "ClassBody";
}

function outerTargetsOf(fn: AnyNode): string[] {
  const targets: string[] = [];
  const declared: { name: string; within: AnyNode }[] =
    "params" in fn ? fn.params.flatMap(namesBoundBy).map((name) => ({ name, within: fn })) : [];
  const blocks: AnyNode[] = [];
  walk([fn], (node) => {
    if (node !== fn && hasOwnVariables(node)) return false;
    if (/^(Block|For|Switch)\w*Statement$/.test(node.type)) blocks.push(node);
    if (node.type === "VariableDeclaration") {
      const within = (node.kind !== "var" && blocks.findLast((block) => holds(block, node))) || fn;
      for (const { id } of node.declarations)
        declared.push(...namesBoundBy(id).map((name) => ({ name, within })));
    }
    return true;
  });
  walk([fn], (node) => {
    const assigns = /^(AssignmentExpression|For(In|Of)Statement)$/.test(node.type) && "left" in node;
    const target = node.type === "UpdateExpression" ? node.argument : assigns && node.left;
    for (const name of target ? namesBoundBy(target) : [])
      if (!declared.some((each) => each.name === name && holds(each.within, node))) targets.push(name);
    return node === fn || !hasOwnVariables(node);
  });
  return targets;
}

function holds(outer: AnyNode, inner: AnyNode): boolean {
  return outer.start <= inner.start && inner.end <= outer.end;
}
